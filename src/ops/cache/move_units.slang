import memory;

/// Copies units of `unit_words` between their places among `slots`, by their `numbers`, and
/// `packed`, where they lie side by side. Number 0 is passed over. A thread takes a pack's worth of
/// words, which lie a group apart.
[shader("compute")] [numthreads(group_size, 1, 1)]
void move_units(uniform uint unit_count, uniform uint unit_words, uniform uint packs,
                uniform Input<i32> numbers, uniform Output<i32> slots, uniform Output<i32> packed,
                uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint groups_per_unit = divide_up(unit_words, group_size * pack_size);
  const uint unit = group_index(group) / groups_per_unit;
  if (unit >= unit_count || numbers.stored(unit) == 0) return;
  const uint start = uint(numbers.stored(unit)) * unit_words;
  const uint first = group_index(group) % groups_per_unit * group_size * pack_size + thread;
  for (uint word = first; word < min(first + group_size * pack_size, unit_words); word += group_size) {
    if (packs != 0) {
      packed.set_stored(unit * unit_words + word, slots.stored(start + word));
    } else {
      slots.set_stored(start + word, packed.stored(unit * unit_words + word));
    }
  }
}
