#include "model/adapter_bank.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <set>

#include "core/checksum.h"
#include "core/dtype.h"
#include "core/error.h"
#include "model/decoder.h"
#include "model/elsewhere.h"
#include "model/placement.h"
#include "model/split.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

uint64_t checksum_of_weights(const HostAdapter& adapter) {
  uint64_t sum = std::bit_cast<uint32_t>(adapter.lora.scale());
  for (const auto& [layer, size] : adapter.lora.own_sizes)
    sum = checksum(bytes_of(layer), sum + std::bit_cast<uint32_t>(adapter.lora.scale(layer)));
  for (const auto& [name, tensor] : adapter.tensors)
    sum = checksum(tensor.bytes, checksum(bytes_of(name), sum));
  return sum;
}

/// A matrix of f32 times `scale`, in the corner of zeros of a larger shape.
std::vector<float> padded(const HostTensor& matrix, const Shape& shape, float scale) {
  std::vector<float> values(element_count(shape));
  const auto* row = reinterpret_cast<const float*>(matrix.bytes.data());
  for (int64_t i = 0; i < matrix.shape[0]; ++i, row += matrix.shape[1])
    std::transform(row, row + matrix.shape[1], &values[i * shape[1]],
                   [=](float it) { return it * scale; });
  return values;
}

}  // namespace

AdapterBank::AdapterBank(const Model& model, std::vector<std::string> names,
                         std::span<const HostAdapter> adapters)
    : names_(std::move(names)) {
  std::set<std::string> changed;
  for (const HostAdapter& adapter : adapters) {
    for (const std::string& layer : adapter.lora.layers)
      rank_ = std::max(rank_, stacked_rank(adapter.lora.size_of(layer).rank));
    changed.insert(adapter.lora.layers.begin(), adapter.lora.layers.end());
    checksums_.push_back(checksum_of_weights(adapter));
  }
  const Decoder& decoder = model.decoder();
  std::map<size_t, std::vector<ParameterInfo>> by_layer;
  for (const ParameterInfo& info : decoder.declarations()) {
    if (info.role == ParameterRole::matrix && changed.contains(layer_of(info.name)))
      by_layer[layer_of_parameter(info.name, SIZE_MAX).value()].push_back(info);
  }
  for (const auto& [layer, weights] : by_layer) {
    const Device& device = decoder.device_of(layer);
    add_stack(
        weights, device,
        device == model.device() ? model.dtype() : dtype_elsewhere(device.info(), model.dtype()),
        adapters);
  }
}

void AdapterBank::add_stack(std::span<const ParameterInfo> weights, const Device& device,
                            DType dtype, std::span<const HostAdapter> adapters) {
  std::vector<std::byte> bytes;
  // Appends one factor of each adapter, and returns where they start.
  const auto append = [&](const ParameterInfo& weight, bool is_a, const Shape& shape) {
    const std::string name = layer_of(weight.name) + (is_a ? ".lora_a" : ".lora_b");
    const Split split = weight.split.dimension == (is_a ? 1 : 0) ? weight.split : Split();
    const size_t start = bytes.size();
    const size_t size_bytes = size_of(dtype, element_count(shape));
    bytes.resize(start + adapters.size() * size_bytes);
    for (size_t i = 0; i < adapters.size(); ++i) {
      const auto found = adapters[i].tensors.find(name);
      if (found == adapters[i].tensors.end()) continue;
      const std::vector<float> values = padded(share_of(found->second, split), shape,
                                               is_a ? 1 : adapters[i].lora.scale(layer_of(name)));
      narrow(dtype, values.data(), &bytes[start + i * size_bytes], values.size());
    }
    return static_cast<int64_t>(start / size_of(dtype));
  };
  for (const ParameterInfo& weight : weights) {
    const Shape held = weight.split.held_shape(weight.shape);
    entries_[weight.name] = {
        stacks_.size(),
        {.output_count = held[0],
         .is_present = true,
         .a_start = append(weight, true, {rank_, divide_up(held[1], pack_size) * pack_size}),
         .b_start = append(weight, false, {held[0], rank_})}};
  }
  stacks_.push_back(Tensor::from_bytes(
      device, {static_cast<int64_t>(bytes.size() / size_of(dtype))}, dtype, bytes));
}

bool AdapterBank::takes(const Lora& lora, const AdapterSites& sites) {
  return !lora.is_decomposed && lora.replaced.empty() &&
         std::ranges::all_of(lora.layers, [&](const std::string& layer) {
           return sites.layers.contains(layer) && !is_table(layer);
         });
}

void AdapterBank::follow(const Model& model) const {
  for (const auto& [name, factor] : adapter_parameters(model)) {
    const auto& [stack, place] = entries_.at(layer_of(name) + ".weight");
    const bool is_a = name.ends_with(".lora_a");
    View own = stacks_[stack].view();
    own.offset = is_a ? place.a_start : place.b_start;
    own.shape = factor.shape();
    own.strides = {is_a ? divide_up(factor.size(1), pack_size) * pack_size : rank_, 1};
    copy_into(Tensor(own),
              is_a ? factor.detach() : factor.detach() * model.adapter()->scale(layer_of(name)));
  }
}

int32_t AdapterBank::number_of(const AdapterBank* bank, const std::string& name) {
  if (name.empty()) return 0;
  if (bank == nullptr) fail("there is no adapter {:?}; the model has none to choose from", name);
  const auto found = std::ranges::find(bank->names_, name);
  if (found == bank->names_.end())
    fail("there is no adapter {:?}; the model has {}", name, fmt::join(bank->names_, ", "));
  return static_cast<int32_t>(found - bank->names_.begin()) + 1;
}

std::optional<AdapterBank::Found> AdapterBank::find(std::span<const Linear> layers) const {
  Found found{{.rank = rank_}};
  for (const Linear& layer : layers) {
    const auto entry = entries_.find(layer.named_parameters().front().name);
    const bool is_changed = entry != entries_.end();
    if (is_changed) found.stack.weights = stacks_[entry->second.stack];
    found.layers.push_back(is_changed ? entry->second.factors
                                      : StackedFactors{layer.weight().size(0)});
  }
  return found.stack.weights.defined() ? std::optional(found) : std::nullopt;
}

size_t AdapterBank::bytes_on(const Device& device) const {
  size_t total = 0;
  for (const Tensor& stack : stacks_) {
    if (stack.device() == device) total += size_of(stack.dtype(), stack.element_count());
  }
  return total;
}

Model load_adapters(const Model& base, const std::vector<NamedAdapter>& adapters) {
  if (base.adapter_bank() != nullptr) fail("the model has adapters to choose from already");
  if (adapters.empty()) return base;
  std::vector<std::string> names;
  std::vector<HostAdapter> all;
  for (const auto& [name, source] : adapters) {
    if (name.empty()) fail("the adapter {} needs a name", source.name());
    if (std::ranges::count(names, name) > 0) fail("two adapters have the name {}", name);
    names.push_back(name);
    const AdapterSites sites = sites_of(base);
    const HostAdapter& adapter = all.emplace_back(read_adapter(source, sites));
    adapter.require_plain(source.name(), "a choice of many adapters");
    if (!AdapterBank::takes(adapter.lora, sites)) {
      fail(
          "{0} changes experts or routers, which a choice of many adapters cannot take. Give "
          "--adapter {0} alone.",
          source.name());
    }
  }
  return base.with_bank(std::make_shared<AdapterBank>(base, std::move(names), all));
}

std::vector<std::string> adapter_names(const Model& model) {
  return model.adapter_bank() != nullptr ? model.adapter_bank()->names()
                                         : std::vector<std::string>();
}

}  // namespace ingot
