// Special values. Tests look at the bits, because compilers may assume that floats are finite.

static const float lowest_float = -3.0e38;
static const float log2_e = 1.44269504;

#ifdef TARGET_WGSL
/// A function of its own, because WGSL refuses a constant expression that is not finite.
[noinline] float float_of_bits(uint bits) { return asfloat(bits); }
float minus_infinity() { return float_of_bits(0xFF800000u); }
float not_a_number() { return float_of_bits(0x7FC00000u); }
#else
float minus_infinity() { return asfloat(0xFF800000u); }
float not_a_number() { return asfloat(0x7FC00000u); }
#endif

bool is_nan(float x) { return (asuint(x) & 0x7FFFFFFFu) > 0x7F800000u; }
bool is_minus_infinity(float x) { return asuint(x) == 0xFF800000u; }
bool is_finite(float x) { return (asuint(x) & 0x7FFFFFFFu) < 0x7F800000u; }

/// 0 for 0, which is what an empty or wholly masked row sums to.
float reciprocal_or_zero(float x) { return (asuint(x) << 1) == 0 ? 0.0 : 1.0 / x; }

uint divide_up(uint count, uint size) { return (count + size - 1) / size; }
