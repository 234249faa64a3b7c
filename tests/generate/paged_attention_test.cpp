#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "ops/cache/cache.h"
#include "support/devices.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using Floats = std::vector<float>;

struct Problem {
  CachedHeads heads;
  DType dtype = DType::f32;
  int64_t window = 0;
  float cap = 0;
  bool has_sinks = false;
  int64_t split_count = 1;
};

/// Several sequences over pages in a random order, whose unwritten slots are NaN.
class Sequences {
 public:
  static constexpr int64_t count = 4;
  static constexpr int64_t table_length = 48;

  Sequences(Device device, const Problem& problem)
      : device_(std::move(device)), problem_(problem), heads_(problem.heads) {
    std::vector<int32_t> pages(count * table_length);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, random_);
    const Shape shape{std::ssize(pages) * page_length, cache_slot_words(heads_)};
    cache_ = {Tensor::from_ids(device_, shape, std::vector<int32_t>(element_count(shape), -1)),
              Tensor::from_ids(device_, {count, table_length}, pages)};
    if (problem.has_sinks) sinks_ = draw(heads_.head_count, 3);
  }

  /// The largest error of a row, where each sequence reads so many. Long runs come last.
  double read(const std::array<int64_t, count>& lengths) {
    Floats rows;
    std::vector<int32_t> positions;
    std::vector<int32_t> sequences;
    std::vector<LongRun> long_runs;
    for (int32_t sequence = 0; sequence < count; ++sequence) {
      const int64_t past = std::ssize(tokens_[sequence]);
      if (lengths[sequence] > 8)
        long_runs.push_back({std::ssize(positions), lengths[sequence], past});
      for (int64_t i = 0; i < lengths[sequence]; ++i) {
        const Floats& row = tokens_[sequence].emplace_back(draw(width(), 1));
        rows.insert(rows.end(), row.begin(), row.end());
        positions.push_back(static_cast<int32_t>(past + i));
        sequences.push_back(sequence);
      }
    }
    const auto row_count = std::ssize(positions);
    std::vector<int32_t> places = positions;
    places.insert(places.end(), sequences.begin(), sequences.end());
    const Floats actual =
        cached_attention(
            Tensor::from_floats(device_, {1, row_count, width()}, rows, problem_.dtype), cache_,
            {Tensor::from_ids(device_, {2, row_count}, places),
             {},
             long_runs,
             device_.info().is_host ? 1 : problem_.split_count},
            {.heads = heads_,
             .scale = scale(),
             .window = problem_.window,
             .cap = problem_.cap,
             .sinks = sinks_.empty() ? Tensor()
                                     : Tensor::from_floats(device_, {heads_.head_count}, sinks_)})
            .to_floats();

    double worst = 0;
    // The reference is slow, so of many rows it takes some, and the last.
    for (int64_t row = row_count - 1; row >= 0; row -= row < 12 ? 1 : 11) {
      const Floats wanted = expected(tokens_[sequences[row]], positions[row]);
      const double error =
          relative_error(std::span(actual).subspan(row * wanted.size(), wanted.size()), wanted);
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return std::ranges::all_of(actual, [](float x) { return std::isfinite(x); }) ? worst : INFINITY;
  }

 private:
  int64_t width() const {
    return (heads_.head_count + 2 * heads_.key_head_count) * heads_.head_size;
  }
  float scale() const { return 1.5F / std::sqrt(static_cast<float>(heads_.head_size)); }

  /// Values that every type of rows holds exactly.
  Floats draw(int64_t size, float deviation) {
    Floats values(size);
    for (float& value : values)
      value = std::round(std::normal_distribution<float>(0, 16)(random_)) / 16 * deviation;
    return values;
  }

  Floats expected(const std::vector<Floats>& tokens, int64_t position) const {
    const int64_t size = heads_.head_size;
    const int64_t first =
        problem_.window > 0 ? std::max<int64_t>(position + 1 - problem_.window, 0) : 0;
    Floats result;
    for (int64_t head = 0; head < heads_.head_count; ++head) {
      const int64_t key =
          (heads_.head_count + head * heads_.key_head_count / heads_.head_count) * size;
      const float* query = &tokens[position][head * size];
      double total = sinks_.empty() ? 0 : std::exp(sinks_[head]);
      std::vector<double> sums(size);
      for (int64_t token = first; token <= position; ++token) {
        double score = std::inner_product(query, query + size, &tokens[token][key], 0.0) * scale();
        if (problem_.cap != 0) score = problem_.cap * std::tanh(score / problem_.cap);
        const double weight = std::exp(score);
        total += weight;
        const float* value = &tokens[token][key + heads_.key_head_count * size];
        for (int64_t i = 0; i < size; ++i) sums[i] += weight * value[i];
      }
      for (const double sum : sums) result.push_back(static_cast<float>(sum / total));
    }
    return result;
  }

  Device device_;
  Problem problem_;
  CachedHeads heads_;
  std::mt19937 random_{1};
  PagedCache cache_;
  Floats sinks_;
  std::array<std::vector<Floats>, count> tokens_;
};

class PagedAttention : public DeviceTest {
 protected:
  /// With the kernels of this GPU, and of an older one.
  double worst_error(const Problem& problem) const {
    double worst = 0;
    for (const int capability : {0, 80, 75}) {
      if (capability != 0 && device().info().cuda_capability <= capability) continue;
      Sequences sequences(device({.check_memory = true, .max_cuda_capability = capability}),
                          problem);
      const int64_t longest = device().info().is_software ? 150 : 600;
      for (const auto& lengths :
           {std::array<int64_t, 4>{1, 5, 21, longest}, {1, 0, 70, 33}, {1, 1, 3, 1}}) {
        worst = std::max(worst, sequences.read(lengths));
      }
    }
    return worst;
  }
};
INSTANTIATE_ON_DEVICES(PagedAttention);

// With an f16 cache, tensor cores round the weights of the values to 2^-11.
TEST_P(PagedAttention, HeadsOfEverySizeAndEveryWayToShareKeys) {
  for (const auto& [head_count, key_head_count, head_size] : {std::array<int64_t, 3>{2, 2, 64},
                                                              {8, 2, 128},
                                                              {7, 1, 80},
                                                              {12, 1, 24},
                                                              {4, 2, 256},
                                                              {2, 1, 512}}) {
    EXPECT_LT(worst_error({{head_count, key_head_count, head_size, {16}}}), 1e-3) << head_size;
  }
}

TEST_P(PagedAttention, WindowsCapsSinksAndSplits) {
  for (const auto& [element, bound] :
       {std::pair{CacheElement{32}, 1e-5}, {CacheElement{16}, 1e-3}}) {
    const CachedHeads heads{4, 2, 64, element};
    EXPECT_LT(worst_error({.heads = heads, .window = 37}), bound);
    EXPECT_LT(worst_error({.heads = heads, .cap = 2}), bound);
    EXPECT_LT(worst_error({.heads = heads, .has_sinks = true}), bound);
    EXPECT_LT(worst_error({.heads = heads, .split_count = 4}), bound);
    EXPECT_LT(worst_error({heads, DType::f32, 300, 3, true, 8}), bound);
  }
}

// A byte is within 1/254 of its head's peak, or 1/16 of itself; the errors of scores add up.
TEST_P(PagedAttention, NarrowRowsAndBytes) {
  for (const auto& [dtype, bound] : {std::pair{DType::f16, 1.5e-3}, {DType::bf16, 6e-3}}) {
    if (!device().info().supports(dtype)) continue;
    EXPECT_LT(worst_error({{4, 1, 128, {16}}, dtype}), bound) << to_string(dtype);
  }
  for (const int64_t head_size : {40, 128, 256}) {
    EXPECT_LT(worst_error({.heads = {4, 2, head_size, {8}}, .split_count = 4}), 2.5e-2)
        << head_size;
    EXPECT_LT(worst_error({.heads = {4, 2, head_size, {8, true}}}), 0.1) << head_size;
  }
}

}  // namespace
}  // namespace ingot::testing
