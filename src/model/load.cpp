#include <bit>

#include "core/error.h"
#include "core/runtime.h"
#include "core/terminal.h"
#include "ingot/ops.h"
#include "model/name_patterns.h"
#include "model/outline.h"
#include "model/placement.h"
#include "model/split.h"
#include "model/stored_model.h"
#include "ops/collective/peers.h"
#include "ops/project/fp8.h"

namespace ingot {
namespace {

// The host holds one piece beside the model. A GPU has the model, and gains from longer transfers.
constexpr int64_t host_piece_elements = int64_t{1} << 21;
constexpr int64_t gpu_piece_elements = int64_t{1} << 25;

// What the CPU's kernels ask of quantized blocks.
constexpr size_t mapped_block_alignment = 16;

/// Which weights `frozen` spares is not yet known.
size_t least_bytes(const StoredModel& stored, const Device& device, const LoadOptions& options) {
  size_t total = 0;
  for (const auto& [name, tensor] : stored.untaken()) {
    const DType own = tensor.dtype().value_or(DType::f32);
    const ParameterRole role =
        tensor.shape.size() > 1 ? ParameterRole::matrix : ParameterRole::exact;
    DType held = held_dtype(role, own, options.dtype, device.info().supports(own));
    if (options.fp8_weights && role == ParameterRole::matrix) held = DType::fp8;
    if (options.trainable && options.frozen.empty())
      held = role == ParameterRole::exact ? DType::f32 : options.storage.weights;
    total += size_of(held, element_count(tensor.shape));
  }
  return total;
}

void check_fp8(const Device& device, const LoadOptions& options) {
  if (!device.info().supports(DType::fp8)) {
    fail(
        "fp8 weights need CUDA's own kernels, on a GPU of compute capability 8.9 or more; {} ({}) "
        "has none",
        device.name(), device.info().hardware);
  }
  if (options.trainable) fail("fp8 weights cannot be trained");
  if (size_of(options.dtype) != 2)
    fail("fp8 weights need --dtype bf16 or f16, not {}", to_string(options.dtype));
}

/// Straight from the file where the rows lie as they are needed. A GPU converts them itself.
void write_rows(const StoredParameter& parameter, Range rows, const View& destination) {
  const DeviceInfo& info = destination.device.info();
  const DType stored = parameter.dtype();
  const std::vector<Bytes> parts = parameter.in_place(rows);
  const bool converts = stored != destination.dtype;
  if (parts.empty() ||
      (converts && (info.is_host || !info.supports(stored) || is_quantized(stored)))) {
    return Tensor(destination).write_bytes(parameter.read(rows, destination.dtype).bytes);
  }
  const View landing =
      converts ? View::allocate(destination.device, destination.shape, stored) : destination;
  for (int64_t i = 0; i < std::ssize(parts); ++i)
    Tensor(parts.size() > 1 ? landing.slice(0, {i, i + 1}) : landing).write_bytes(parts[i]);
  if (converts) copy_into(Tensor(destination), Tensor(landing));
}

/// The file's own bytes as a tensor on the CPU, which keeps the files mapped. Absent unless they
/// lie as they are needed.
Tensor try_map(const std::shared_ptr<StoredModel>& files, const StoredParameter& parameter,
               const Device& device, DType dtype) {
  if (!parameter.owned.empty() || parameter.dtype() != dtype) return {};
  const std::vector<Bytes> parts = parameter.in_place({0, parameter.shape[0]});
  const size_t alignment = is_quantized(dtype) ? mapped_block_alignment : size_of(dtype);
  if (parts.size() != 1 || std::bit_cast<uintptr_t>(parts[0].data()) % alignment != 0) return {};
  View view =
      View::borrow(device, const_cast<std::byte*>(parts[0].data()), parameter.shape, dtype, {});
  const auto owner =
      std::make_shared<std::pair<std::shared_ptr<Block>, std::shared_ptr<StoredModel>>>(view.block,
                                                                                        files);
  view.block = {owner, view.block.get()};
  return Tensor(view);
}

/// An unsupported type is left for the model to report.
bool can_narrow(const Device& device, DType dtype) {
  return is_floating(dtype) && device.info().supports(dtype);
}

/// Of the quantized types among the matrices of the layers.
int64_t longest_block(const StoredModel& stored) {
  int64_t longest = 1;
  for (const auto& [name, tensor] : stored.untaken()) {
    const bool is_table =
        !tensor.shape.empty() && tensor.shape[0] == stored.config().vocabulary_size;
    if (!is_table)
      longest = std::max<int64_t>(longest, block_length(tensor.dtype().value_or(DType::f32)));
  }
  return longest;
}

void check_placement(const Placement& placement, const LoadOptions& options) {
  if (placement.group && (options.trainable || placement.is_spread()))
    fail("a model that processes divide cannot be trained, and has one device in each");
  if (options.trainable && placement.is_spread())
    fail("a model on several devices cannot be trained. Load it with `trainable` off.");
  const auto check = [&](const Device& device) {
    const LoadOptions own = options_on(device, placement.device, options);
    if (own.fp8_weights) check_fp8(device, own);
  };
  check(placement.device);
  for (const auto& [device, experts_device] : placement.layers) {
    check(device);
    check(experts_device);
  }
}

/// Gives a model its parameters from its files.
class Loader {
 public:
  Loader(std::shared_ptr<StoredModel> stored, const Placement& placement,
         const LoadOptions& options)
      : stored_(std::move(stored)),
        placement_(placement),
        options_(options),
        frozen_(stored_->config(), options.frozen) {}

  Tensor load(const ParameterInfo& info) {
    if (auto found = scales_.extract(info.name)) return found.mapped();
    const Device& device = device_for(placement_, info.name);
    const LoadOptions options = options_on(device, placement_.device, options_);
    const StoredParameter packed = stored_->take(info.name, info.shape);
    const bool trainable = !frozen_.match(info.name) && options.trainable;
    const bool narrows = options.fp8_weights && (info.role == ParameterRole::matrix ||
                                                 info.role == ParameterRole::experts);
    const DType own = narrows && stored_->has_fp8() ? options.dtype : packed.dtype();
    const DType dtype = can_narrow(device, options.dtype) && !trainable
                            ? held_dtype(info.role, own, options.dtype, device.info().supports(own))
                            : DType::f32;
    const StoredParameter parameter = packed.unpacked(dtype);
    if (device.info().is_host && device != placement_.device) {
      if (Tensor mapped = try_map(stored_, parameter, device, dtype); mapped.defined())
        return mapped;
    }
    check_blocks(info, dtype);
    const Tensor tensor = Tensor::empty(device, info.split.held_shape(info.shape), dtype);
    fill(tensor, parameter, info);
    return narrows ? narrowed(info.name, tensor) : tensor.require_grad(trainable);
  }

  void finish() const {
    stored_->require_all_taken();
    frozen_.require_all_matched("parameter");
    if (left_wide_.empty()) return;
    warn("{} matrices, such as {}, stay in {}: {} has no fp8 product for their shape",
         left_wide_.size(), left_wide_.front(), to_string(options_.dtype),
         placement_.device.name());
  }

 private:
  void fill(const Tensor& tensor, const StoredParameter& parameter,
            const ParameterInfo& info) const {
    const DeviceInfo& device = tensor.device().info();
    const int64_t piece_elements =
        device.is_host || device.is_software ? host_piece_elements : gpu_piece_elements;
    if (!info.split.runs.empty() || info.split.is_zeroed)
      return write_share(parameter, info, tensor, piece_elements, [&] { stored_->release(); });
    for (const Range rows : parameter.pieces(piece_elements)) {
      write_rows(parameter, rows, tensor.view().slice(0, rows));
      stored_->release();
    }
  }

  Tensor narrowed(const std::string& name, const Tensor& weight) {
    if (is_quantized(weight.dtype())) {
      fail("{} is {} already. fp8 weights are made from F32, BF16 or F16.", name,
           to_string(weight.dtype()));
    }
    if (!takes_fp8(weight.device(), weight.shape())) {
      left_wide_.push_back(name);
      return weight;
    }
    const LinearWeights layer = to_fp8(weight);
    scales_[name + "_scales"] = layer.scales;
    return layer.weight;
  }

  std::shared_ptr<StoredModel> stored_;
  const Placement& placement_;
  const LoadOptions& options_;
  NamePatterns frozen_;
  std::map<std::string, Tensor> scales_;  // That their layers are still to ask for.
  std::vector<std::string> left_wide_;
};

}  // namespace

Model load_model(const ModelSource& source, const Device& device, const LoadOptions& options) {
  return load_model(source, Placement{device}, options);
}

Model load_model(const ModelSource& source, const Placement& placement,
                 const LoadOptions& options) {
  check_placement(placement, options);
  const auto stored = std::make_shared<StoredModel>(source, options.multi_token_head);
  for (const std::string& warning : stored->warnings()) warn("{}", warning);
  if (const int64_t count = std::ssize(placement.layers);
      count > 0 && count != stored->config().layer_count) {
    fail("the placement has {} layers, and {} has {}", count, source.name(),
         stored->config().layer_count);
  }
  Loader loader(stored, placement, options);
  if (const Device& device = placement.device; !placement.is_spread() && !placement.group &&
                                               !options.storage.is_partial() &&
                                               can_narrow(device, options.dtype))
    device.runtime().require_room(least_bytes(*stored, device, options));
  const ParameterSource parameters([&](const ParameterInfo& info) { return loader.load(info); });
  const auto peers = placement.group ? std::make_shared<Peers>(placement.group, placement.device,
                                                               longest_block(*stored))
                                     : nullptr;
  const Peers::Commitment commitment(peers.get());
  Model model(stored->config(),
              with_storage(parameters, options.storage, options.dtype).with_peers(peers),
              options.dtype);
  loader.finish();
  if (peers) peers->measure_memory();
  return model;
}

}  // namespace ingot
