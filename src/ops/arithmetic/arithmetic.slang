// variants: ELEMENT=f32|bf16|f16

import strided;

/// As in arithmetic.h.
enum Operation : uint { add, subtract, multiply, divide, equal, divide_or_zero, larger, smaller, less, less_equal, kept_if, kept_unless, power }

/// A shader's own takes only a positive base.
float raised(float base, float exponent) {
  if (exponent == 0.0) return 1.0;
  if (base == 0.0) return exponent > 0.0 ? 0.0 : -minus_infinity();
  const float size = pow(abs(base), exponent);
  if (base > 0.0 || frac(exponent * 0.5) == 0.0) return size;
  return frac(exponent) == 0.0 ? -size : not_a_number();
}

float apply(Operation operation, float a, float b) {
  if (operation == Operation.subtract) return a - b;
  if (operation == Operation.equal) return a == b ? 1.0 : 0.0;
  if (operation == Operation.larger) return max(a, b);
  if (operation == Operation.smaller) return min(a, b);
  if (operation == Operation.less) return a < b ? 1.0 : 0.0;
  if (operation == Operation.less_equal) return a <= b ? 1.0 : 0.0;
  if (operation == Operation.kept_if) return b == 0.0 ? 0.0 : a;
  if (operation == Operation.kept_unless) return b == 0.0 ? a : 0.0;
  if (operation == Operation.power) return raised(a, b);
  return operation == Operation.divide_or_zero && b == 0.0 ? 0.0 : a / b;
}

/// The second operand is `b`, or the one element of `factor`, or else `scalar`.
[shader("compute")] [numthreads(group_size, 1, 1)]
void arithmetic(uniform uint4 shape, uniform uint4 a_strides, uniform uint4 b_strides,
                uniform uint4 y_strides, uniform uint operation, uniform uint has_b,
                uniform uint has_factor, uniform float scalar, uniform Input<ELEMENT> a,
                uniform Input<ELEMENT> b, uniform Input<f32> factor, uniform Output<ELEMENT> y,
                uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Place place = Place(shape, group, thread);
  const Pack left = place.load(a, a_strides);
  Pack right = Pack(has_factor != 0 ? factor.at(0) : scalar);
  if (has_b != 0) right = place.load(b, b_strides);

  Pack result = left + right;
  if (Operation(operation) == Operation.multiply) {
    result = left * right;
  } else if (Operation(operation) != Operation.add) {
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      result[i] = apply(Operation(operation), left[i], right[i]);
    }
  }
  place.store(y, y_strides, result);
}
