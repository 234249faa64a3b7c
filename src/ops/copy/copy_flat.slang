// The copy of contiguous f32, as fast as the device goes. Benchmarks measure the others against it.
// variants: ELEMENT=f32 ACCESS=0 PACKS=1
// targets: spirv cuda
// variants: ELEMENT=f32 ACCESS=1 PACKS=1
import stretch;

[shader("compute")] [numthreads(group_size, 1, 1)]
void copy_flat(uniform uint count, uniform Input<ELEMENT> x, uniform Output<ELEMENT> y,
               uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Stretch stretch =
      Stretch(Team({1, count, group_size, 0}, 0, thread), group_index(group), count, x, 0);
  if (stretch.has(0)) stretch.store(y, 0, 0, Held(x, 0, stretch, 0.0).get(0));
}
