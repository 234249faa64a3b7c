#include "generate/disk/fingerprint.h"

#include "core/checksum.h"
#include "core/runtime.h"
#include "device/transit.h"
#include "generate/disk/entry_folder.h"
#include "generate/state_memory.h"
#include "model/config_file.h"
#include "model/decoder.h"
#include "ops/collective/packet.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

constexpr size_t transit_bytes = size_t{32} << 20;

void put_weights(Packet& facts, const Model& model, const Device& device, ThreadPool& threads) {
  const std::unique_ptr<Transit> transit = Transit::make(device.runtime().backend(), transit_bytes);
  for (const auto& [name, tensor] : model.named_parameters()) {
    if (tensor.device() != device) continue;
    facts.put(name, tensor.dtype());
    const Binding whole = tensor.view().binding();
    for (size_t first = 0; first < whole.size_bytes; first += transit_bytes) {
      const size_t count = std::min(whole.size_bytes - first, transit_bytes);
      transit->start_download({whole.block, whole.offset_bytes + first, count});
      transit->wait();
      facts.put(checksum_in_pieces(transit->bytes().first(count), threads));
    }
  }
}

/// A GGUF may give frequencies that no config.json can. Of two sets, a fused pass takes one by its
/// context.
void put_ropes(Packet& facts, const ModelConfig& config, int64_t context) {
  const auto put_rope = [&](const auto& spec) {
    if constexpr (requires { spec.rope; }) {
      const RopeSpec& rope = spec.rope;
      const bool is_long = !rope.long_frequencies.empty() &&
                           divide_up(context, page_length) * page_length > rope.short_context;
      facts.put(is_long ? rope.long_frequencies : rope.frequencies, rope.amplitude, spec.scale);
    }
  };
  for (const Layer& layer : blueprint_of(config).layers) {
    for (const Branch& branch : layer) std::visit(put_rope, branch.part);
  }
}

}  // namespace

uint64_t fingerprint_of(const Model& model, const EngineOptions& options, ThreadPool& threads) {
  const CacheElement element = element_of(model.dtype(), options.cache);
  Packet facts;
  facts.put(config_text(model.config()), model.dtype(), element.bits, element.is_fp8,
            model.adapter() != nullptr ? model.adapter()->scale() : 0.0F);
  if (const Lora* lora = model.adapter()) {
    for (const auto& [layer, size] : lora->own_sizes) facts.put(layer, lora->scale(layer));
  }
  put_ropes(facts, model.config(), options.context);
  for (const Device& device : model.decoder().devices()) {
    // Other devices round otherwise.
    if (is_invariant(device)) facts.put(device.name(), device.info().hardware);
    put_weights(facts, model, device, threads);
  }
  return checksum(bytes_of(facts.bytes()));
}

}  // namespace ingot
