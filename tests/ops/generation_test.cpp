// Generation's kernels, element by element. tests/generate has their large and ragged cases.

#include <cmath>
#include <numeric>

#include "harness.h"
#include "ingot/graph.h"
#include "ops/cache/cache.h"
#include "ops/project/fp8.h"
#include "ops/project/project.h"
#include "support/quantized_types.h"

namespace ingot::testing {
namespace {

constexpr int64_t depth = 512;
constexpr int64_t width = 32;

/// A matrix of `[width, depth]`, whose values are exact in every floating type unless it is
/// quantized.
struct Frozen {
  Frozen(std::optional<DType> quantized, uint32_t seed) : type(quantized), values(width * depth) {
    for (float& value : values) {
      seed = seed * 1664525 + 1013904223;
      value = static_cast<float>(static_cast<int>(seed >> 16) % 5 - 2) / 32;
    }
    if (type) bytes = blocks_like(*type, values);
  }

  Tensor beside(const Tensor& x) const {
    return type ? Tensor::from_bytes(x.device(), {width, depth}, *type, bytes)
                : Tensor::from_floats(x.device(), {width, depth}, values, x.dtype());
  }

  double times(std::span<const double> row, int64_t output) const {
    return std::inner_product(row.begin(), row.end(), &values[output * depth], 0.0);
  }

  std::optional<DType> type;
  std::vector<float> values;
  std::vector<std::byte> bytes;
};

std::span<const double> row_of(const Array& x, int64_t row) {
  return std::span(x.values).subspan(row * x.shape.back(), x.shape.back());
}

/// The operands are the rows, their norm's weight, the two biases and the residual.
Case gated_projection(const Frozen& gates, const Frozen& gated, int64_t rows) {
  constexpr float epsilon = 0.5F;
  return {.operands =
              {{{rows, depth}}, weight({depth}), weight({width}), weight({width}), {{rows, width}}},
          .op =
              [&](const Tensors& x) {
                std::vector<LinearWeights> layers{{gates.beside(x[0]), x[2]},
                                                  {gated.beside(x[0]), x[3]}};
                place_together(layers);
                return project(x[0], layers, {x[1], epsilon, true, 1, x[4]});
              },
          .reference =
              [&](const Arrays& x) {
                const Array normed = map_rows(x[0], [&](std::span<double> row, int64_t) {
                  const double squares =
                      std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
                  for (int64_t i = 0; i < depth; ++i)
                    row[i] *= x[1].values[i] / std::sqrt(squares / depth + epsilon);
                });
                return tabulate(x[4].shape, [&](const Shape& i) {
                  const double gate = gates.times(row_of(normed, i[0]), i[1]) + x[2].at(i);
                  const double value = gated.times(row_of(normed, i[0]), i[1]) + x[3].at(i);
                  return x[4].at(i) + value * gate / (1 + std::exp(-gate));
                });
              },
          .has_gradient = false,
          .op_count = 4};
}

class Generation : public OpTest {};
INSTANTIATE_ON_DEVICES(Generation);

TEST_P(Generation, FusedProducts) {
  for (const std::optional<DType> type : {std::optional<DType>(),
                                          {DType::q4_k},
                                          {DType::q8_0},
                                          {DType::q6_k},
                                          {DType::iq4_xs},
                                          {DType::iq2_s}}) {
    // The CPU rounds the rows to 8 bits for quantized weights; tests/quantized bounds that.
    if (type && device().info().is_host) return;
    // An emulated driver compiles slowly.
    if (type == DType::q8_0 && device().info().is_software) return;
    const Frozen gates(type, 1);
    const Frozen gated(type, 2);
    for (const int64_t rows : {1, 4, 20}) check(gated_projection(gates, gated, rows));
  }
}

// Only in a graph does a launch start before the one ahead of it has finished.
TEST_P(Generation, AReplayedChainOfProductsGivesTheBitsOfAnEagerOne) {
  // An emulated driver compiles slowly, and overlaps nothing.
  const std::vector types = device().info().is_software
                                ? std::vector{DType::q4_k}
                                : std::vector{DType::q3_k, DType::q4_k,   DType::q5_k,
                                              DType::q6_k, DType::iq4_xs, DType::q5_0};
  const Random random(device(), 1);
  const Tensor norm = full(device(), {depth}, 1);
  const auto layer_of = [&](DType type) {
    std::vector<float> values = random_normal({depth, depth}, random.next()).to_floats();
    return std::array{LinearWeights{
        Tensor::from_bytes(device(), {depth, depth}, type, blocks_like(type, values))}};
  };
  // A kernel that fails to wait may let nothing start early either, so another kind goes before it.
  const auto other = layer_of(DType::q5_0);
  for (const DType type : types) {
    const std::array layers{other, layer_of(type)};
    for (const auto& [rows, dtype] :
         {std::pair{int64_t{4}, DType::f32}, {12, device().info().fastest_dtype()}}) {
      const Tensor x = Tensor::empty(device(), {rows, depth}, dtype);
      const auto chain = [&] {
        Tensor y = x;
        for (int layer = 0; layer < 8; ++layer) y = project(y, layers[layer % 2], {norm, 1e-5F});
        return y;
      };
      Tensor replayed;
      const Graph graph = Graph::capture(device(), [&] { replayed = chain(); });
      for (int round = 0; round < 3; ++round) {
        copy_into(x, random_normal(x.shape(), random.next()));
        graph.replay();
        ASSERT_EQ(replayed.to_floats(), chain().to_floats()) << to_string(type) << ", " << rows;
      }
    }
  }
}

// Whole numbers up to 2 are exact in fp8, once each row is scaled to its peak. cuBLASLt's
// sums pass through bf16, so f16 is left to tests/generate.
TEST_P(Generation, Fp8Products) {
  if (!device().info().supports(DType::fp8)) GTEST_SKIP() << "the device has no fp8";
  const Frozen frozen(std::nullopt, 1);
  const auto whole = [](double value) { return std::round(value); };
  for (const int64_t rows : {1, 20, 80}) {
    check({.operands = {{{rows, depth}, -2.4, 2.4}},
           .op =
               [&](const Tensors& x) {
                 std::vector<float> values = x[0].to_floats();
                 std::ranges::transform(values, values.begin(), whole);
                 const Device& own = x[0].device();
                 const bool narrows =
                     own.info().supports(DType::fp8) && x[0].dtype() == DType::bf16;
                 const Tensor weight = frozen.beside(x[0]);
                 return project(Tensor::from_floats(own, x[0].shape(), values, x[0].dtype()),
                                std::array{narrows ? to_fp8(weight) : LinearWeights{weight}});
               },
           .reference =
               [&](const Arrays& x) {
                 const Array rounded = map(x[0], whole);
                 return tabulate({rows, width}, [&](const Shape& i) {
                   return frozen.times(row_of(rounded, i[0]), i[1]);
                 });
               },
           .has_gradient = false,
           .small_binding_bytes = 256 << 10});
  }
}

constexpr int64_t head_count = 4;
constexpr int64_t head_size = 64;
constexpr float score_scale = 0.25F;

/// One sequence, of which the last tokens each attend on their own, over pages in reverse.
Tensor attend_from_pages(const Tensor& x) {
  const Device& device = x.device();
  const CachedHeads heads{head_count, 1, head_size, {x.dtype() == DType::f32 ? 32 : 16}};
  const int64_t length = x.size(1);
  std::vector<int32_t> pages(length / page_length + 1);
  std::iota(pages.rbegin(), pages.rend(), 0);
  const PagedCache cache{
      Tensor::empty(device, {std::ssize(pages) * page_length, cache_slot_words(heads)}, DType::i32),
      Tensor::from_ids(device, {1, std::ssize(pages)}, pages)};
  const auto read = [&](int64_t first, int64_t end, std::span<const LongRun> long_runs) {
    std::vector<int32_t> places(2 * (end - first));
    std::iota(places.begin(), places.begin() + end - first, first);
    return cached_attention(slice(x, 1, first, end), cache,
                            {Tensor::from_ids(device, {2, end - first}, places), {}, long_runs},
                            {.heads = heads, .scale = score_scale});
  };
  const Tensor prompt = read(0, length - 3, std::array{LongRun{0, length - 3, 0}});
  return concatenate({prompt, read(length - 3, length, {})}, 1);
}

Array causal_attention(const Array& x) {
  return tabulate({1, x.shape[1], head_count * head_size}, [&](const Shape& i) {
    const auto query = row_of(x, i[1]).subspan(i[2] / head_size * head_size, head_size);
    double total = 0;
    double sum = 0;
    for (int64_t token = 0; token <= i[1]; ++token) {
      const auto key = row_of(x, token).subspan(head_count * head_size);
      const double weight =
          std::exp(score_scale * std::inner_product(query.begin(), query.end(), key.begin(), 0.0));
      total += weight;
      sum += weight * key[head_size + i[2] % head_size];
    }
    return sum / total;
  });
}

TEST_P(Generation, AttentionFromPages) {
  check({.operands = {{{1, 45, (head_count + 2) * head_size}}},
         .op = [](const Tensors& x) { return attend_from_pages(x[0]); },
         .reference = [](const Arrays& x) { return causal_attention(x[0]); },
         .has_gradient = false,
         .op_count = 2});
}

}  // namespace
}  // namespace ingot::testing
