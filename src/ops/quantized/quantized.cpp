#include "ops/quantized/quantized.h"

#include "core/error.h"
#include "ingot/autograd.h"
#include "kernels/constants/block_format.h"
#include "kernels/unpack.h"
#include "ops/matmul/multiply.h"
#include "ops/project/fused_product.h"
#include "ops/quantized/grids.h"
#include "ops/quantized/integer_product.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::block_format::unit_length;

// Larger chunks of unpacked weights fill a large GPU better. Smaller ones leave a small GPU its
// memory, and on the CPU they keep a model's close to the size of its file.
constexpr size_t memory_per_chunk = 256;
constexpr size_t least_chunk_bytes = size_t{32} << 20;
constexpr size_t most_chunk_bytes = size_t{256} << 20;
constexpr size_t host_chunk_bytes = size_t{4} << 20;
// Whole tiles of every matrix kernel.
constexpr int64_t chunk_row_multiple = 128;

/// Equal chunks, so that the last is no sliver.
int64_t chunk_rows(const View& weight, DType dtype) {
  const DeviceInfo& info = weight.device.info();
  const size_t limit_bytes = std::min(
      info.is_host
          ? host_chunk_bytes
          : std::clamp(info.memory_bytes / memory_per_chunk, least_chunk_bytes, most_chunk_bytes),
      info.max_binding_bytes);
  const size_t row_bytes = size_of(dtype, std::max<int64_t>(weight.shape[1], 1));
  const int64_t most = std::max<int64_t>(static_cast<int64_t>(limit_bytes / row_bytes), 1);
  const int64_t unit = most >= chunk_row_multiple ? chunk_row_multiple : 1;
  const int64_t count = std::max<int64_t>(weight.shape[0], 1);
  const int64_t chunk_count = divide_up(count, most / unit * unit);
  return std::min(divide_up(count, chunk_count * unit) * unit, count);
}

/// Calls `use` with each range of rows, and those rows as a batch of one matrix of `dtype`.
void for_each_chunk(const View& weight, DType dtype,
                    const std::function<void(Range rows, const View& unpacked)>& use) {
  const int64_t step = chunk_rows(weight, dtype);
  const View room = View::allocate(weight.device, {step, weight.shape[1]}, dtype);
  for (int64_t first = 0; first == 0 || first < weight.shape[0]; first += step) {
    const Range rows{first, std::min(first + step, weight.shape[0])};
    const View unpacked = room.slice(0, {0, rows.size()});
    unpack_into(unpacked, weight.slice(0, rows));
    use(rows, one_batch(unpacked));
  }
}

}  // namespace

void refuse_quantized(const char* op, const Tensor& x) {
  if (!is_quantized(x.dtype())) return;
  fail("{}: a {} tensor serves only as the weight of linear or embedding; cast it first", op,
       to_string(x.dtype()));
}

void unpack_into(const View& y, const View& weight, const View& ids) {
  const bool has_ids = ids.present();
  const int64_t width = weight.shape[1];
  launch_in_parts(y.device, {y.shape[0], has_ids ? weight.shape[0] : 1}, [&](const Part& part) {
    const Range outputs = part[0];
    const Range bound = has_ids ? part[1] : outputs;
    return plan(y.device, kernels::unpack_rows,
                {.rows = {.first_bound = has_ids ? u32(bound.begin) : 0,
                          .bound_count = u32(bound.size()),
                          .total_count = u32(weight.shape[0]),
                          .width = u32(width),
                          .output_count = u32(outputs.size()),
                          .has_ids = has_ids},
                 .ids = ids.slice(0, outputs),
                 .weights = weight.slice(0, bound),
                 .grid = grid_for(weight),
                 .y = y.slice(0, outputs)},
                divide_up(2 * outputs.size() * width / unit_length, group_size));
  });
}

Tensor unpack(const Tensor& x, DType dtype) {
  Tensor y = Tensor::empty(x.device(), x.shape(), dtype);
  unpack_into(as_rows(y), as_rows(x));
  return y;
}

void multiply_quantized(const View& x, const View& weight, const View& y, bool accumulates,
                        const View& bias) {
  if (y.element_count() == 0) return;
#ifndef __EMSCRIPTEN__  // The browser's build has no CPU kernels.
  if (y.device.info().is_host) return queue_integer_product(x, weight, y, accumulates, bias);
#endif
  if (const Matrix matrix{weight, bias}; y.dtype == x.dtype && x.shape[1] > 0) {
    const Finish finish{.accumulates = accumulates};
    if (suits_digits(x, {}, matrix)) return digit_product(x, {})(matrix, y, finish);
    if (suits_blocks(x, {}, matrix)) return block_product(x, {})(matrix, y, finish);
  }
  for_each_chunk(weight, x.dtype, [&](Range rows, const View& unpacked) {
    multiply({.a = one_batch(x),
              .b = unpacked,
              .bias = bias.slice(0, rows),
              .c = one_batch(y.slice(1, rows)),
              .accumulates = accumulates});
  });
}

Tensor multiply_quantized_backward(const View& dy, const View& weight, const View& sum) {
  // A sum over several chunks would be rounded to 16 bits after each.
  const DType dtype = chunk_rows(weight, dy.dtype) >= weight.shape[0] ? dy.dtype : DType::f32;
  const View dx = sum.present() ? cast(Tensor(sum), dtype).view()
                                : View::allocate(dy.device, {dy.shape[0], weight.shape[1]}, dtype);
  for_each_chunk(weight, dy.dtype, [&](Range rows, const View& unpacked) {
    multiply({.a = one_batch(dy.slice(1, rows)),
              .b = unpacked.transpose(1, 2),
              .c = one_batch(dx),
              .accumulates = rows.begin > 0 || sum.present()});
  });
  return cast(Tensor(dx), dy.dtype);
}

Tensor quantized_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const View rows = as_rows(x);
  const View product =
      allocate_aligned_rows(x.device(), {rows.shape[0], weight.size(0)}, x.dtype());
  multiply_quantized(rows, as_rows(weight), product, false, bias.defined() ? bias.view() : View{});

  Shape shape = x.shape();
  shape.back() = weight.size(0);
  Tensor y(product.reshape(shape));
  const bool for_x = x.requires_grad();
  record(y, {x, bias}, [weight, bias, for_x, x_shape = x.shape()](const Tensor& dy) {
    Gradients gradients(2);
    if (for_x) {
      gradients[0] = reshape(multiply_quantized_backward(as_rows(dy), as_rows(weight)), x_shape);
    }
    if (bias.defined() && bias.requires_grad()) {
      gradients[1] = sum_to(dy, bias.shape(), bias.dtype());
    }
    return gradients;
  });
  return y;
}

Tensor quantized_embedding(const Tensor& table, const Tensor& ids) {
  Shape shape = ids.shape();
  shape.push_back(table.size(1));
  Tensor y = Tensor::empty(table.device(), shape);
  unpack_into(as_rows(y), as_rows(table), as_flat(ids));
  return y;
}

}  // namespace ingot
