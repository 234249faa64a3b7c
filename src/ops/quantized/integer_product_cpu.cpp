#include "ops/quantized/integer_product.h"

#include "core/runtime.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// A task that streams should be long enough for the prefetcher to get going, and short enough that
// threads finish together.
constexpr int64_t max_streamed_task_bytes = 256 << 10;
constexpr int64_t tasks_per_thread = 4;
// A panel is rearranged once for this many rows of activations, which then stay in a near cache.
constexpr int64_t max_task_rows = 256;
constexpr int64_t max_task_columns = 64;

struct Product {
  kernels::Input x;
  kernels::Input weight;
  kernels::Input bias;
  kernels::Output rounded;
  kernels::Output y;
  RoundedRows layout;  ///< Without its address.
  int64_t column_count;
  size_t x_stride;
  size_t y_stride;
  bool accumulates;

  size_t weight_row_bytes() const {
    return size_of(weight.dtype, static_cast<int64_t>(layout.width));
  }
};

size_t columns_per_task(const Product& product, int thread_count) {
  const auto row_bytes = static_cast<int64_t>(std::max<size_t>(product.weight_row_bytes(), 1));
  const int64_t most = product.layout.count <= max_streamed_rows
                           ? divide_up(max_streamed_task_bytes, row_bytes)
                           : max_task_columns;
  const int64_t share = divide_up(product.column_count, tasks_per_thread * thread_count);
  const int64_t unit = product.layout.count <= max_streamed_rows ? pack_size : panel_row_multiple;
  return divide_up(std::min(most, share), unit) * unit;
}

void store_products(const Product& product, Range rows, Range columns, float* values,
                    Scratch& scratch) {
  const size_t count = columns.size();
  for (int64_t row = rows.begin; row < rows.end; ++row, values += count) {
    const Scratch::Scope scope(scratch);
    const size_t index = row * product.y_stride + columns.begin;
    const auto add = [&](const float* terms) {
      for (size_t i = 0; i < count; ++i) values[i] += terms[i];
    };
    if (product.bias.present()) add(elements<float>(product.bias) + columns.begin);
    if (product.accumulates) add(load_floats(product.y, index, count, scratch));
    store_floats(product.y, index, count, values);
  }
}

void run(const Product& product, ThreadPool& threads) {
  RoundedRows x = product.layout;
  x.data = host_address(product.rounded);
  threads.for_each(x.count, grain_for(x.width / 2), [&](size_t row, Scratch& scratch) {
    round_row(load_floats(product.x, row * product.x_stride, x.width, scratch), x, row);
  });

  const auto row_count = static_cast<int64_t>(x.count);
  const int64_t down = divide_up(row_count, max_task_rows);
  const int64_t task_rows = divide_up(row_count, down * pack_size) * pack_size;
  const auto task_columns = static_cast<int64_t>(columns_per_task(product, threads.thread_count()));
  const int64_t across = divide_up(product.column_count, task_columns);
  threads.for_each(divide_up(row_count, task_rows) * across, 1, [&](size_t task, Scratch& scratch) {
    const auto index = static_cast<int64_t>(task);
    const Range rows = elements_of({index / across, index / across + 1}, task_rows, row_count);
    const Range columns =
        elements_of({index % across, index % across + 1}, task_columns, product.column_count);
    const WeightRows weights{
        host_address(product.weight) + columns.begin * product.weight_row_bytes(),
        product.weight.dtype, static_cast<size_t>(columns.size())};
    float* values = scratch.floats(rows.size() * columns.size());
    multiply_rounded(x.some(rows.begin, rows.size()), weights, values, scratch);
    store_products(product, rows, columns, values, scratch);
  });
}

void run_groups(const Product& whole, const kernels::Input& bounds, ThreadPool& threads) {
  const std::span firsts(elements<uint32_t>(bounds), bounds.size_bytes / sizeof(uint32_t));
  for (size_t index = 0; index + 1 < firsts.size(); ++index) {
    Product own = whole;
    own.layout.count = firsts[index + 1] - firsts[index];
    skip_elements(own.x, firsts[index] * whole.x_stride);
    skip_elements(own.weight, index * whole.column_count * whole.layout.width);
    skip_elements(own.y, firsts[index] * whole.y_stride);
    if (own.layout.count > 0) run(own, threads);
  }
}

}  // namespace

void queue_integer_product(const View& x, const View& weight, const View& y, bool accumulates,
                           const View& bias, const View& bounds) {
  const RoundedRows layout{
      .count = static_cast<size_t>(x.shape[0]),
      .width = static_cast<size_t>(x.shape[1]),
      .group_length = blocks::visit(weight.dtype,
                                    []<class Block>(const Block*) { return Block::group_length; })};
  const View rounded =
      View::allocate(x.device, {x.shape[0], static_cast<int64_t>(layout.row_bytes())}, DType::u8);
  const View f32_bias = bias.present() ? as_f32_vector(Tensor(bias)) : View{};
  const Product product{.x = x,
                        .weight = weight,
                        .bias = f32_bias,
                        .rounded = rounded,
                        .y = y,
                        .layout = layout,
                        .column_count = y.shape[1],
                        .x_stride = static_cast<size_t>(x.strides[0]),
                        .y_stride = static_cast<size_t>(y.strides[0]),
                        .accumulates = accumulates};
  const kernels::Input groups = bounds;
  Launch launch{
      .name = "integer_product",
      .arguments = {to_argument(product.x), to_argument(product.weight), to_argument(product.bias),
                    to_argument(product.rounded), to_argument(product.y), to_argument(groups)},
      .group_count = 1,
      .call = [product, groups](Backend& backend) {
        ThreadPool& threads = host_threads(backend);
        groups.present() ? run_groups(product, groups, threads) : run(product, threads);
      }};
  // The CPU has no bindings to split the work for.
  x.device.runtime().submit(std::move(launch));
}

}  // namespace ingot
