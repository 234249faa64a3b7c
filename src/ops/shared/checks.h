#pragma once

#include <initializer_list>

#include "core/error.h"
#include "ingot/tensor.h"

// Argument checks. Each throws in the name of `op`.

namespace ingot {

void require_floating(const char* op, const Tensor& x);
void require_ids(const char* op, const Tensor& ids);
void require_rank_at_least(const char* op, const Tensor& x, int rank);

/// Absent tensors among `others` are passed over.
void require_same_device(const char* op, const Tensor& x, std::initializer_list<Tensor> others);

/// A weight or bias, if present: floating-point, on the device of `x`, and `[size]`.
void require_vector(const char* op, const char* role, const Tensor& vector, const Tensor& x,
                    int64_t size);

/// If present: i32, on the device of `x`, and with its batch and time.
void require_example_positions(const char* op, const Tensor& positions, const Tensor& x);

/// `matrix` as rows, for a kernel that may not copy it. It has the shape and type of `like`.
View require_rows(const char* op, const char* role, const Tensor& matrix, const Tensor& like);

/// `array`, contiguous and on the device of `like`, in a shape with as many elements.
View require_array(const char* op, const char* role, const Tensor& array, const Tensor& like,
                   DType dtype, const Shape& shape);

/// The shape that both broadcast to.
Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);

}  // namespace ingot
