#include "ops/sample/sample.h"

#include <cmath>

#include "kernels/adjust_logits.h"
#include "kernels/constants/draws.h"
#include "kernels/draw_tokens.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::draws::chunk_length;

}  // namespace

int32_t bias_in_count(float bias) {
  return static_cast<int32_t>(std::lround(bias * slang::draws::bias_steps)) *
         (1 << slang::draws::count_bits);
}

void sample_tokens(const Tensor& logits, const SamplingTensors& tensors) {
  const Device& device = logits.device();
  const View rows = *try_rows(with_even_rows(logits).view());
  const int64_t row_count = rows.shape[0];
  const int64_t chunk_count = divide_up(rows.shape[1], chunk_length);
  const View adjusted = View::allocate(device, {row_count, chunk_count, chunk_length}, DType::f32);
  const View maxima = View::allocate(device, {row_count, chunk_count}, DType::f32);
  const auto vocabulary = [&](Range part) {
    return kernels::Vocabulary{u32(part.size()), u32(rows.shape[1]), u32(chunk_count)};
  };
  launch_in_parts(device, {row_count}, [&](const Part& part) {
    const RowTeams teams{part[0].size() * chunk_count, chunk_length, chunk_length / pack_size};
    return plan(device, kernels::adjust_logits,
                {.vocabulary = vocabulary(part[0]),
                 .teams = teams,
                 .stride = u32(rows.strides[0]),
                 .logits = rows.slice(0, part[0]),
                 .draws = tensors.draws.view().slice(0, part[0]),
                 .counts = tensors.counts.view(),
                 .masks = tensors.masks.view(),
                 .adjusted = adjusted.slice(0, part[0]),
                 .maxima = maxima.slice(0, part[0])},
                teams.group_count());
  });
  launch_in_parts(device, {row_count}, [&](const Part& part) {
    return plan(device, kernels::draw_tokens,
                {.vocabulary = vocabulary(part[0]),
                 .draws = tensors.draws.view().slice(0, part[0]),
                 .adjusted = adjusted.slice(0, part[0]),
                 .maxima = maxima.slice(0, part[0]),
                 .counts = tensors.counts.view(),
                 .tokens = tensors.tokens.view().slice(0, part[0])},
                part[0].size());
  });
}

Tensor feed_tokens(const Tensor& ids, const Tensor& tokens) {
  const Device& device = ids.device();
  Tensor fed = Tensor::empty(device, ids.shape(), DType::i32);
  const int64_t count = ids.element_count();
  launch_whole(device, plan(device, kernels::feed_tokens,
                            {u32(count), ids.view(), tokens.view(), fed.view()},
                            divide_up(count, group_size)));
  return fed;
}

}  // namespace ingot
