// Buffers of 32-bit words, for ids and for kernels that unpack a type themselves. No device needs
// an optional feature for these, and WGSL too reads pairs of 16-bit values.

__exported import memory;

/// `index` is a multiple of 4, in a tensor that starts on 16 bytes.
uint4 load_words(Input<i32> x, uint index) {
#ifdef TARGET_WGSL
  return uint4(x.stored(index), x.stored(index + 1), x.stored(index + 2), x.stored(index + 3));
#else
  return x.words(index);
#endif
}

void store_words(Output<i32> y, uint index, uint4 words) {
#ifdef TARGET_WGSL
  [ForceUnroll] for (uint i = 0; i < 4; ++i) y.set_stored(index + i, int(words[i]));
#else
  y.set_words(index, words);
#endif
}

#ifdef TARGET_CUDA
float2 widen_halves(uint word) { return f16.widen_pair(word); }
uint narrow_halves(float low, float high) { return f16.narrow_pair(low, high); }
#else
float2 widen_halves(uint word) { return unpackHalf2x16ToFloat(word); }
uint narrow_halves(float low, float high) { return packHalf2x16(float2(low, high)); }
#endif

Pack widen_f16_words(uint4 words) {
  return Pack(float4(widen_halves(words.x), widen_halves(words.y)),
              float4(widen_halves(words.z), widen_halves(words.w)));
}

Pack widen_bf16_words(uint4 words) {
  const float4 low = asfloat(words << 16);
  const float4 high = asfloat(words & 0xFFFF0000u);
  return Pack(float4(low.x, high.x, low.y, high.y), float4(low.z, high.z, low.w, high.w));
}

float add_dot(float sum, float4 a, float4 b) {
  return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

/// Adds `a` dot `b` to `sum`, as one chain of fused multiplications. It takes no subscripts: from
/// WGSL, hundreds of those keep NVIDIA's compiler busy for minutes.
float add_dot(float sum, Pack a, Pack b) {
  return add_dot(add_dot(sum, a.low(), b.low()), a.high(), b.high());
}
