#include "kernels/matmul.h"
#include "ops/shared/gemm.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/launch.h"

namespace ingot::kernels {
namespace {

// A task's results. Larger ones copy the operands less often, and these fit a cache of 1 MiB.
constexpr int64_t max_task_rows = 264;
constexpr int64_t max_task_columns = 384;
// Whole tiles, for every instruction set.
constexpr int64_t row_unit = 6;
constexpr int64_t column_unit = 32;

HostMatrix matrix_of(const Input& operand, const Operand& layout, size_t batch, size_t rows,
                     size_t depth) {
  const std::byte* first =
      host_address(operand) + batch * layout.batch_stride * size_of(operand.dtype);
  return {first, operand.dtype, rows, depth, layout.outer_stride, layout.depth_stride};
}

/// The length of `count` pieces that cover `size`.
size_t piece_length(int64_t size, int64_t count, int64_t unit) {
  return divide_up(divide_up(size, count), unit) * unit;
}

}  // namespace

void run_on_host(const Matmul& arguments, ThreadPool& threads) {
  const Product& product = arguments.product;
  const size_t task_rows = piece_length(product.m, divide_up(product.m, max_task_rows), row_unit);
  const size_t down = divide_up(product.m, task_rows);
  // Narrower tasks where there would be too few to go round.
  const int64_t wanted_across =
      std::max(divide_up(product.n, max_task_columns),
               divide_up(2 * threads.thread_count(), down * product.batch_count));
  const size_t task_columns = piece_length(product.n, wanted_across, column_unit);
  const size_t across = divide_up(product.n, task_columns);

  const float* bias = elements<float>(arguments.bias);
  threads.for_each(product.batch_count * down * across, 1, [&](size_t task, Scratch& scratch) {
    const size_t batch = task / down / across;
    const size_t first_row = task % down * task_rows;
    const size_t first_column = task / down % across * task_columns;
    const size_t rows = std::min(task_rows, product.m - first_row);
    const size_t columns = std::min(task_columns, product.n - first_column);
    const HostMatrix a = matrix_of(arguments.a, arguments.a_layout, batch, product.m, product.k);
    const HostMatrix b = matrix_of(arguments.b, arguments.b_layout, batch, product.n, product.k);
    float* sums = scratch.floats(rows * columns);
    multiply_on_host(a.some_rows(first_row, rows), b.some_rows(first_column, columns), sums,
                     scratch);

    for (size_t row = first_row; row < first_row + rows; ++row, sums += columns) {
      const Scratch::Scope scope(scratch);
      const size_t index = batch * product.c_batch_stride + row * product.c_stride + first_column;
      const auto add = [&](const float* values) {
        for (size_t i = 0; i < columns; ++i) sums[i] += values[i];
      };
      if (product.has_bias) add(bias + first_column);
      if (product.accumulates) add(load_floats(arguments.c, index, columns, scratch));
      store_floats(arguments.c, index, columns, sums);
    }
  });
}

}  // namespace ingot::kernels
