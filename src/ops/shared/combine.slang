// The ways in which a reduction joins two values.

import numbers;

interface ICombine {
  static float identity();
  static float combine(float a, float b);
}

struct Sum : ICombine {
  static float identity() { return 0.0; }
  static float combine(float a, float b) { return a + b; }
}

/// A NaN wins.
struct Maximum : ICombine {
  static float identity() { return minus_infinity(); }
  static float combine(float a, float b) { return a > b || is_nan(a) ? a : b; }
}
