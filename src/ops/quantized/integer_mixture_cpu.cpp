// Quantized experts on the CPU. The threads meet twice: once every expert's inner rows are ready,
// and at the end.

#include <numeric>

#include "core/runtime.h"
#include "ops/quantized/integer_product.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/rows.h"
#include "ops/shared/simd.h"

namespace ingot {
namespace {

// More tasks let threads finish together, and fewer read longer stretches of memory.
constexpr int64_t tasks_per_thread = 8;
constexpr int64_t max_task_columns = 128;

/// A stack of matrices, and the rounded rows that it multiplies.
struct Stack {
  kernels::Input weights;
  int64_t output_count;
  RoundedRows inputs;

  WeightRows rows(size_t expert, Range outputs) const {
    const size_t row_bytes = size_of(weights.dtype, static_cast<int64_t>(inputs.width));
    return {host_address(weights) + (expert * output_count + outputs.begin) * row_bytes,
            weights.dtype, static_cast<size_t>(outputs.size())};
  }
};

struct Mixture {
  kernels::Input x;
  kernels::Input chosen;
  kernels::Input shares;
  kernels::Output rounded;  ///< The rows of `x`, and then an inner row for each choice.
  kernels::Output y;
  Stack gate;
  Stack up;
  Stack down;
  size_t choice_count;  ///< For each row.
};

/// Choices of one expert, as places among those that are sorted.
struct Band {
  size_t expert;
  size_t first;
  size_t count;
};

class Mixer {
 public:
  explicit Mixer(const Mixture& mixture)
      : it_(mixture), x_(it_.up.inputs), inner_(it_.down.inputs), sorted_(inner_.count) {
    x_.data = host_address(it_.rounded);
    inner_.data = x_.data + x_.count * x_.row_bytes();
    const uint32_t* experts = elements<uint32_t>(it_.chosen);
    std::iota(sorted_.begin(), sorted_.end(), 0);
    std::ranges::sort(sorted_, {}, [&](uint32_t it) { return std::pair(experts[it], it); });
    for (size_t place = 0; place < sorted_.size(); ++place) {
      const size_t expert = experts[sorted_[place]];
      if (place == 0 || bands_.back().expert != expert || bands_.back().count == max_task_rows)
        bands_.push_back({expert, place, 0});
      ++bands_.back().count;
      rows_.push_back(static_cast<uint32_t>(sorted_[place] / it_.choice_count));
    }
  }

  void run(ThreadPool& threads) const {
    threads.for_each(x_.count, grain_for(x_.width / 2), [&](size_t row, Scratch& scratch) {
      round_row(load_floats(it_.x, row * x_.width, x_.width, scratch), x_, row,
                {0, it_.down.output_count});
    });
    for_each_part(threads, std::ssize(bands_), it_.up.output_count,
                  [&](size_t band, Range columns, Scratch& scratch) {
                    widen(bands_[band], columns, scratch);
                  });
    for_each_part(threads, 1, it_.down.output_count,
                  [&](size_t, Range columns, Scratch& scratch) { narrow(columns, scratch); });
  }

 private:
  template <typename Task>
  static void for_each_part(ThreadPool& threads, int64_t count, int64_t width, const Task& task) {
    constexpr int64_t unit = panel_row_multiple;
    const int64_t share = divide_up(count * width, tasks_per_thread * threads.thread_count());
    const int64_t step = std::clamp(divide_up(share, unit) * unit, unit, max_task_columns);
    const int64_t across = divide_up(width, step);
    threads.for_each(count * across, 1, [&](size_t number, Scratch& scratch) {
      const int64_t index = static_cast<int64_t>(number) % across;
      task(number / across, elements_of({index, index + 1}, step, width), scratch);
    });
  }

  /// Writes some columns of a band's inner rows.
  void widen(const Band& band, Range columns, Scratch& scratch) const {
    const RoundedRows rows = x_.gathered({&rows_[band.first], band.count}, scratch);
    const size_t count = band.count * columns.size();
    float* gates = scratch.floats(count);
    float* values = scratch.floats(count);
    const WeightRows up = it_.up.rows(band.expert, columns);
    WeightRows gate = it_.gate.rows(band.expert, columns);
    gate.next = up.data;
    multiply_rounded(rows, gate, gates, scratch);
    multiply_rounded(rows, up, values, scratch);
    simd::gate_by_silu(gates, values, values, count);
    for (size_t i = 0; i < band.count; ++i)
      round_row(values + i * columns.size(), inner_, band.first + i, columns);
  }

  /// Writes some columns of every result. A row adds its experts in their order, whatever the other
  /// rows chose.
  void narrow(Range columns, Scratch& scratch) const {
    const size_t width = columns.size();
    float* sums = scratch.floats(x_.count * width);
    float* products = scratch.floats(std::min<size_t>(inner_.count, max_task_rows) * width);
    std::fill_n(sums, x_.count * width, 0);
    const float* shares = elements<float>(it_.shares);
    for (size_t index = 0; index < bands_.size(); ++index) {
      const Band& band = bands_[index];
      WeightRows down = it_.down.rows(band.expert, columns);
      if (index + 1 < bands_.size())
        down.next = it_.down.rows(bands_[index + 1].expert, columns).data;
      multiply_rounded(inner_.some(band.first, band.count), down, products, scratch);
      for (size_t i = 0; i < band.count; ++i) {
        const float share = shares[sorted_[band.first + i]];
        float* own = sums + rows_[band.first + i] * width;
        for (size_t j = 0; j < width; ++j) own[j] += share * products[i * width + j];
      }
    }
    for (size_t row = 0; row < x_.count; ++row)
      store_floats(it_.y, row * x_.width + columns.begin, width, sums + row * width);
  }

  const Mixture& it_;
  RoundedRows x_;
  RoundedRows inner_;
  std::vector<uint32_t> sorted_;  // The numbers of the choices, by expert.
  std::vector<uint32_t> rows_;    // That made each of those.
  std::vector<Band> bands_;
};

}  // namespace

View queue_integer_mixture(const View& x, const View& chosen, const View& shares,
                           const IntegerExperts& experts) {
  const auto stack_of = [](const View& weights, int64_t row_count) {
    return Stack{weights, weights.shape[1],
                 RoundedRows::layout(weights.dtype, row_count, weights.shape[2])};
  };
  const auto bytes_for = [](const Stack& stack) {
    return static_cast<int64_t>(stack.inputs.count * stack.inputs.row_bytes());
  };
  const Stack up = stack_of(experts.up, x.shape[0]);
  const Stack down = stack_of(experts.down, chosen.element_count());
  const View rounded = View::allocate(x.device, {bytes_for(up) + bytes_for(down)}, DType::u8);
  View y = View::allocate(x.device, x.shape, x.dtype);
  const Mixture mixture{.x = x,
                        .chosen = chosen,
                        .shares = shares,
                        .rounded = rounded,
                        .y = y,
                        .gate = stack_of(experts.gate, x.shape[0]),
                        .up = up,
                        .down = down,
                        .choice_count = static_cast<size_t>(chosen.shape[1])};
  x.device.runtime().submit(
      {.name = "integer_mixture",
       .arguments = {to_argument(mixture.x), to_argument(mixture.chosen),
                     to_argument(mixture.shares), to_argument(mixture.gate.weights),
                     to_argument(up.weights), to_argument(down.weights),
                     to_argument(mixture.rounded), to_argument(mixture.y)},
       .group_count = 1,
       .call = [mixture](Backend& backend) { Mixer(mixture).run(host_threads(backend)); }});
  return y;
}

}  // namespace ingot
