#include "ops/quantized/integer_product.h"

#include "core/runtime.h"
#include "ops/quantized/quantize.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/rows.h"
#include "ops/shared/simd.h"

namespace ingot {
namespace {

// A task that streams should be long enough for the prefetcher to get going, and short enough that
// threads finish together.
constexpr int64_t max_streamed_task_bytes = 256 << 10;
constexpr int64_t tasks_per_thread = 4;
constexpr int64_t max_task_columns = 64;
// A few huge values leave the rest of their groups no precision. Where that multiplies the square
// of a row's error by this much, what rounding left of the row is multiplied too, which doubles its
// cost.
constexpr float coarse_error_ratio = 50;

struct Product {
  kernels::Input x;
  kernels::Input weight;
  kernels::Input bias;
  kernels::Input bounds;
  kernels::Output rounded;  ///< The rows, and then room for the remainder of each.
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

/// Some rows of activations, and the first row of the weights that they meet.
struct Band {
  Range rows;
  int64_t first_weight;
};

/// Cuts each group of rows evenly.
std::vector<Band> bands_of(const Product& product) {
  const std::array<uint32_t, 2> whole{0, u32(static_cast<int64_t>(product.layout.count))};
  std::span<const uint32_t> bounds = whole;
  if (product.bounds.present())
    bounds = {elements<uint32_t>(product.bounds), product.bounds.size_bytes / sizeof(uint32_t)};
  std::vector<Band> bands;
  for (int64_t group = 0; group + 1 < std::ssize(bounds); ++group) {
    const Range all{bounds[group], bounds[group + 1]};
    if (all.size() == 0) continue;
    const int64_t height =
        divide_up(all.size(), divide_up(all.size(), max_task_rows) * pack_size) * pack_size;
    for (int64_t first = all.begin; first < all.end; first += height)
      bands.push_back({{first, std::min(first + height, all.end)}, group * product.column_count});
  }
  return bands;
}

int64_t columns_per_task(const Product& product, size_t band_count, int thread_count) {
  const auto row_bytes = static_cast<int64_t>(std::max<size_t>(product.weight_row_bytes(), 1));
  const bool streams = product.layout.count <= max_streamed_rows * band_count;
  const int64_t most = streams ? divide_up(max_streamed_task_bytes, row_bytes) : max_task_columns;
  const int64_t share = divide_up(product.column_count * static_cast<int64_t>(band_count),
                                  tasks_per_thread * thread_count);
  const int64_t unit = streams ? pack_size : panel_row_multiple;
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

bool is_coarse(const RoundedRows& x, size_t row) {
  const std::span scales(x.scales(row), x.group_count());
  const float total = simd::dot(scales.data(), scales.data(), scales.size());
  const float fine = total / (coarse_error_ratio * static_cast<float>(scales.size()));
  return 2 * std::ranges::count_if(scales, [&](float it) { return it * it < fine; }) >
         std::ssize(scales);
}

/// Returns the numbers of the rows that have a remainder, as rows of `x` beyond its count.
std::vector<uint32_t> round_rows(const Product& product, const RoundedRows& x,
                                 ThreadPool& threads) {
  const Range all{0, static_cast<int64_t>(x.width)};
  std::vector<uint32_t> remainders(x.count);
  threads.for_each(x.count, grain_for(x.width / 2), [&](size_t row, Scratch& scratch) {
    const float* values = load_floats(product.x, row * product.x_stride, x.width, scratch);
    round_row(values, x, row, all);
    if (!is_coarse(x, row)) return;
    float* left = scratch.floats(x.width);
    for (size_t group = 0; group < x.group_count(); ++group) {
      const float scale = x.scales(row)[group];
      const int8_t* codes = x.codes(row);
      for (size_t i = group * x.group_length; i < (group + 1) * x.group_length; ++i)
        left[i] = values[i] - scale * static_cast<float>(codes[i]);
    }
    remainders[row] = static_cast<uint32_t>(x.count + row);
    round_row(left, x, remainders[row], all);
  });
  std::erase(remainders, 0);
  return remainders;
}

/// Adds to the `values` of some rows the products of the remainders that they have.
void add_remainders(const RoundedRows& x, std::span<const uint32_t> remainders, Range rows,
                    const WeightRows& weights, float* values, Scratch& scratch) {
  const std::span own(std::ranges::lower_bound(remainders, x.count + rows.begin),
                      std::ranges::lower_bound(remainders, x.count + rows.end));
  if (own.empty()) return;
  float* terms = scratch.floats(own.size() * weights.count);
  multiply_rounded(x.gathered(own, scratch), weights, terms, scratch);
  for (const uint32_t remainder : own) {
    float* sums = values + (remainder - x.count - rows.begin) * weights.count;
    for (size_t i = 0; i < weights.count; ++i) sums[i] += *terms++;
  }
}

void run(const Product& product, ThreadPool& threads) {
  RoundedRows x = product.layout;
  x.data = host_address(product.rounded);
  const std::vector<uint32_t> remainders = round_rows(product, x, threads);
  const std::vector<Band> bands = bands_of(product);
  const int64_t task_columns = columns_per_task(product, bands.size(), threads.thread_count());
  const int64_t across = divide_up(product.column_count, task_columns);
  threads.for_each(bands.size() * across, 1, [&](size_t task, Scratch& scratch) {
    const auto [rows, first_weight] = bands[task / across];
    const int64_t index = static_cast<int64_t>(task) % across;
    const Range columns = elements_of({index, index + 1}, task_columns, product.column_count);
    const WeightRows weights{
        host_address(product.weight) + (first_weight + columns.begin) * product.weight_row_bytes(),
        product.weight.dtype, static_cast<size_t>(columns.size())};
    float* values = scratch.floats(rows.size() * columns.size());
    multiply_rounded(x.some(rows.begin, rows.size()), weights, values, scratch);
    add_remainders(x, remainders, rows, weights, values, scratch);
    store_products(product, rows, columns, values, scratch);
  });
}

}  // namespace

RoundedRows RoundedRows::layout(DType weights, int64_t count, int64_t width) {
  return {nullptr, static_cast<size_t>(count), static_cast<size_t>(width),
          ingot::group_length(weights)};
}

RoundedRows RoundedRows::gathered(std::span<const uint32_t> rows, Scratch& scratch) const {
  RoundedRows result = some(rows.front(), rows.size());
  if (std::ranges::adjacent_find(rows, [](uint32_t a, uint32_t b) { return b != a + 1; }) ==
      rows.end())
    return result;
  result.data =
      reinterpret_cast<std::byte*>(scratch.floats(rows.size() * row_bytes() / sizeof(float)));
  for (size_t i = 0; i < rows.size(); ++i)
    std::copy_n(codes(rows[i]), row_bytes(), result.codes(i));
  return result;
}

void queue_integer_product(const View& x, const View& weight, const View& y, bool accumulates,
                           const View& bias, const View& bounds) {
  const RoundedRows layout = RoundedRows::layout(weight.dtype, x.shape[0], x.shape[1]);
  const View rounded = View::allocate(
      x.device, {2 * x.shape[0], static_cast<int64_t>(layout.row_bytes())}, DType::u8);
  const View f32_bias = bias.present() ? as_f32_vector(Tensor(bias)) : View{};
  const Product product{.x = x,
                        .weight = weight,
                        .bias = f32_bias,
                        .bounds = bounds,
                        .rounded = rounded,
                        .y = y,
                        .layout = layout,
                        .column_count = y.shape[1],
                        .x_stride = static_cast<size_t>(x.strides[0]),
                        .y_stride = static_cast<size_t>(y.strides[0]),
                        .accumulates = accumulates};
  Launch launch{.name = "integer_product",
                .arguments = {to_argument(product.x), to_argument(product.weight),
                              to_argument(product.bias), to_argument(product.rounded),
                              to_argument(product.y), to_argument(product.bounds)},
                .group_count = 1,
                .call = [product](Backend& backend) { run(product, host_threads(backend)); }};
  // The CPU has no bindings to split the work for.
  x.device.runtime().submit(std::move(launch));
}

}  // namespace ingot
