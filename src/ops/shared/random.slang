// The kernels' side of core/philox.h and random_bits.h.

import memory;

/// The high and low halves of a product.
uint2 multiply_wide(uint a, uint b) {
#if defined(TARGET_CUDA)
  const uint64_t product = uint64_t(a) * b;
  return uint2(uint(product >> 32), uint(product));
#elif defined(TARGET_SPIRV)
  return spirv_asm {
    %Halves = OpTypeStruct $$uint $$uint;
    %product : %Halves = OpUMulExtended $a $b;
    %low : $$uint = OpCompositeExtract %product 0;
    %high : $$uint = OpCompositeExtract %product 1;
    result : $$uint2 = OpCompositeConstruct %high %low
  };
#else
  const uint2 x = uint2(a >> 16, a & 0xFFFF);
  const uint2 y = uint2(b >> 16, b & 0xFFFF);
  const uint middle = x.x * y.y + (x.y * y.y >> 16);
  return uint2(x.x * y.x + (middle >> 16) + ((x.y * y.x + (middle & 0xFFFF)) >> 16), a * b);
#endif
}

struct RandomBits {
  uint2 seed = 0;
  uint draw = 0;
  uint stream = 0;

  [mutating] void read_key(Input<i32> key, uint key_stream) {
    seed = uint2(key.stored(0), key.stored(1));
    draw = key.stored(2);
    stream = key_stream;
  }

  uint4 at(uint inner, uint outer) {
    uint4 counter = uint4(inner, outer, stream, draw);
    uint2 key = seed;
    [ForceUnroll] for (uint round = 0; round < 10; ++round) {
      const uint2 first = multiply_wide(0xD2511F53u, counter.x);
      const uint2 second = multiply_wide(0xCD9E8D57u, counter.z);
      counter = uint4(second.x ^ counter.y ^ key.x, second.y, first.x ^ counter.w ^ key.y, first.y);
      key += uint2(0x9E3779B9u, 0xBB67AE85u);
    }
    return counter;
  }

  /// Dropout's factors for a pack: 0 where its 16 bits are below `threshold`.
  Pack dropout_factors(uint inner, uint outer, uint threshold) {
    const uint4 bits = at(inner, outer);
    const float kept = 65536.0 / float(65536 - threshold);
    Pack factors;
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      factors[i] = ((bits[i / 2] >> (i % 2 * 16)) & 0xFFFF) < threshold ? 0.0 : kept;
    }
    return factors;
  }
}
