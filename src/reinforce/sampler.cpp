#include "reinforce/sampler.h"

#include "model/adapter_bank.h"

namespace ingot {
namespace {

constexpr const char* adapter_name = "trained";

/// Generation has its fastest kernels for the adapters of a bank. So where a bank can hold the
/// adapter, this is the base, with the same weights, and such a bank.
Model for_sampling(const Model& trained) {
  if (trained.adapter() == nullptr || !AdapterBank::takes(*trained.adapter(), sites_of(trained)))
    return trained;
  std::map<std::string, Tensor> weights;
  for (const auto& [name, tensor] : trained.named_parameters()) weights[name] = tensor.detach();
  const Model base(trained.config(), ParameterSource([&](const ParameterInfo& info) {
                     return weights.at(info.name);
                   }),
                   trained.dtype());
  const std::array adapters{
      HostAdapter{*trained.adapter(), read_tensors(adapter_parameters(trained))}};
  return base.with_bank(
      std::make_shared<AdapterBank>(base, std::vector<std::string>{adapter_name}, adapters));
}

}  // namespace

Sampler::Sampler(const Model& trained, const Tokenizer& tokenizer, const EngineOptions& options)
    : trained_(trained), sampled_(for_sampling(trained)), engine_(sampled_, tokenizer, options) {}

void Sampler::refresh() {
  engine_.forget_prefixes();
  if (sampled_.adapter() != trained_.adapter()) sampled_.adapter_bank()->follow(trained_);
}

void Sampler::submit(const std::vector<int32_t>& prompt, GenerateOptions options,
                     std::function<void(Generation)> on_done) {
  if (sampled_.adapter() != trained_.adapter()) options.adapter = adapter_name;
  engine_.submit(prompt, std::move(options), std::move(on_done));
}

void Sampler::finish() {
  while (engine_.step()) {
  }
}

}  // namespace ingot
