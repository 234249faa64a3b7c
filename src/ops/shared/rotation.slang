// RoPE's angles. In f32, position times frequency is out by 0.004 at position 100,000, and a
// shader's sine is only good to 2^-11. So the angle is reduced in integers, which no compiler's
// fast mathematics can disturb, and its sine and cosine are polynomials.

import random;

/// `position * frequency` radians, modulo a turn, in units of 2^-32 turns.
uint phase_of(int position, float frequency) {
  // 2^66 / 2 pi, the high word first.
  const uint2 per_radian = uint2(0xA2F9836Eu, 0x4E441529u);
  const uint mantissa = asuint(frequency) << 8 | 0x80000000u;
  uint2 step = multiply_wide(mantissa, per_radian.x);
  const uint carried = multiply_wide(mantissa, per_radian.y).x;
  step.y += carried;
  step.x += step.y < carried ? 1 : 0;

  // After this, `step` is the frequency in units of 2^-64 turns.
  const uint shift = 128 - (asuint(frequency) >> 23);
  if (shift < 32) {
    step = uint2(step.x >> shift, step.y >> shift | step.x << 1 << (31 - shift));
  } else {
    step = uint2(0, step.x >> min(shift - 32, 31));
  }
  const uint distance = uint(abs(position));
  const uint phase = distance * step.x + multiply_wide(distance, step.y).x;
  return position < 0 ? 0 - phase : phase;
}

/// The cosine and sine of `position * frequency`, for a frequency from 0 up to 4.
float2 rotation_of(int position, float frequency) {
  const uint phase = phase_of(position, frequency);
  const uint quadrant = (phase + (1u << 29)) >> 30;
  const float x = float(int(phase - (quadrant << 30))) * 1.46291808e-9;
  const float y = x * x;
  const float cosine = 1.0 + y * (-0.5 + y * (1.0 / 24 + y * (-1.0 / 720 + y * (1.0 / 40320))));
  const float sine = x + x * y * (-1.0 / 6 + y * (1.0 / 120 + y * (-1.0 / 5040 + y / 362880)));
  const float2 turned = (quadrant & 1) != 0 ? float2(-sine, cosine) : float2(cosine, sine);
  return (quadrant & 2) != 0 ? -turned : turned;
}

/// Turns an element of a head's first half, and its partner in the second.
float2 rotate(float2 pair, float2 rotation) {
  return float2(pair.x * rotation.x - pair.y * rotation.y,
                pair.y * rotation.x + pair.x * rotation.y);
}
