// The storage types, named as the host's DType names them.

import numbers;

interface IElement {
  associatedtype Stored;
  static const uint size_bytes;
  static float widen(Stored stored);
  static Stored narrow(float value);

  /// For 16-bit types, except in WGSL, which reads them singly: the two values of a word, the low
  /// half first.
  static float2 widen_pair(uint word) { return 0.0; }
  static uint narrow_pair(float low, float high) { return 0; }
}

struct f32 : IElement {
  typealias Stored = float;
  static const uint size_bytes = 4;
  static float widen(float stored) { return stored; }
  static float narrow(float value) { return value; }
}

struct i32 : IElement {
  typealias Stored = int;
  static const uint size_bytes = 4;
  static float widen(int stored) { return float(stored); }
  static int narrow(float value) { return int(value); }
}

/// Read with `byte`. Only CUDA can address one, so the others store whole words.
struct u8 : IElement {
#ifdef TARGET_CUDA
  typealias Stored = uint8_t;
#else
  typealias Stored = uint;
#endif
  static const uint size_bytes = 1;
  static float widen(Stored stored) { return float(stored); }
  static Stored narrow(float value) { return Stored(value); }
}

#ifdef TARGET_CUDA

uint pack_bf16_pair(float low, float high) { __intrinsic_asm "pack_bf16_pair($0, $1)"; }
uint pack_f16_pair(float low, float high) { __intrinsic_asm "pack_f16_pair($0, $1)"; }
float widen_f16(uint16_t bits) { __intrinsic_asm "widen_f16($0)"; }

struct f16 : IElement {
  typealias Stored = uint16_t;
  static const uint size_bytes = 2;
  static float widen(uint16_t stored) { return widen_f16(stored); }
  static uint16_t narrow(float value) { return uint16_t(pack_f16_pair(value, 0)); }
  override static float2 widen_pair(uint word) {
    return float2(widen(uint16_t(word)), widen(uint16_t(word >> 16)));
  }
  override static uint narrow_pair(float low, float high) { return pack_f16_pair(low, high); }
}

#else

/// Rounds to nearest even in the upper half of the result. A NaN would carry into the sign.
uint round_to_bf16(float value) {
  const uint bits = asuint(value);
  return is_nan(value) ? 0x7FC00000u : bits + 0x7FFFu + ((bits >> 16) & 1);
}

uint pack_bf16_pair(float low, float high) {
  return (round_to_bf16(low) >> 16) | (round_to_bf16(high) & 0xFFFF0000u);
}

struct f16 : IElement {
  typealias Stored = half;
  static const uint size_bytes = 2;
  static float widen(half stored) { return float(stored); }
  static half narrow(float value) { return half(value); }
#ifdef TARGET_SPIRV
  override static float2 widen_pair(uint word) { return float2(bit_cast<half2>(word)); }
  override static uint narrow_pair(float low, float high) {
    return bit_cast<uint>(half2(float2(low, high)));
  }
#endif
}

#endif

struct bf16 : IElement {
  typealias Stored = uint16_t;
  static const uint size_bytes = 2;
  static float widen(uint16_t stored) { return asfloat(uint(stored) << 16); }
  static uint16_t narrow(float value) { return uint16_t(pack_bf16_pair(value, 0)); }
  override static float2 widen_pair(uint word) {
    return float2(asfloat(word << 16), asfloat(word & 0xFFFF0000u));
  }
  override static uint narrow_pair(float low, float high) { return pack_bf16_pair(low, high); }
}
