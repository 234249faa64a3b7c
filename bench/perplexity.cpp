// bench_perplexity MODEL TEXT DEVICE
// Scores a text through generation's kernels, beside one pass in f32 on the portable ones. The text
// is read in pieces of several lengths, so that each kind of kernel has a share of the scores.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ingot/ingot.h"

namespace {

using namespace ingot;

constexpr int64_t context = 1024;
constexpr std::array<int64_t, 8> piece_lengths{1, 4, 1, 12, 1, 24, 2, 82};

double surprise(std::span<const float> logits, int32_t id) {
  const float largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return std::log(total) + largest - logits[id];
}

/// Over the token after each piece of each window.
double perplexity(const Model& model, std::span<const int32_t> ids,
                  std::optional<CacheType> cache) {
  Sequence sequence(model, context, cache.value_or(CacheType::automatic));
  double total = 0;
  int count = 0;
  for (; std::ssize(ids) > context; ids = ids.subspan(context / 4)) {
    const Tensor whole =
        cache ? Tensor()
              : model(Tensor::from_ids(model.device(), {1, context}, ids.first(context)));
    sequence.clear();
    for (int64_t end = 0, piece = 0; end + std::ranges::max(piece_lengths) <= context; ++count) {
      const int64_t length = piece_lengths[piece++ % piece_lengths.size()];
      end += length;
      total += surprise(cache ? sequence.append(ids.subspan(end - length, length))
                              : slice(whole, 1, end - 1, end).to_floats(),
                        ids[end]);
    }
  }
  return std::exp(total / count);
}

void compare(const ModelSource& source, const std::vector<int32_t>& ids, const std::string& name) {
  const Model portable =
      load_model(source, Device::open(name, {.portable_only = true}), {.trainable = false});
  const double reference = perplexity(portable, ids, std::nullopt);
  fmt::print("one pass in f32: {:.3f}\n", reference);
  const auto report = [&](const char* setting, const Model& model, CacheType cache) {
    const double own = perplexity(model, ids, cache);
    fmt::print("{}: {:.3f} ({:+.2f}%)\n", setting, own, 100 * (own / reference - 1));
  };

  const Device device = Device::open(name);
  LoadOptions options{.dtype = device.info().fastest_dtype(), .trainable = false};
  const Model model = load_model(source, device, options);
  report("generating", model, CacheType::f16);
  report("with a q8 cache", model, CacheType::q8);
  report("with an fp8 cache", model, CacheType::fp8);
  options.fp8_weights = device.info().supports(DType::fp8) &&
                        std::ranges::none_of(model.parameters(), is_quantized, &Tensor::dtype);
  if (options.fp8_weights)
    report("with fp8 weights", load_model(source, device, options), CacheType::f16);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) throw Error("usage: bench_perplexity MODEL TEXT DEVICE");
  const ModelSource source{std::string(arguments[1])};
  compare(source, Tokenizer::load(source).encode(read_text(arguments[2])), arguments[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
