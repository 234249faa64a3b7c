#include "model/stored_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "model/config_file.h"
#include "model/gguf_config.h"

namespace ingot {
namespace {

// Zeros at the end of a file. Fewer would be chance, or padding.
constexpr size_t least_lost_bytes = 64;
constexpr size_t max_examined_tail_bytes = size_t{1} << 20;

bool is_zero(Bytes bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

// Older files store a causal mask, RoPE's frequencies, or the positions.
bool is_constant(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with(".rotary_emb.inv_freq") || name.ends_with("embeddings.position_ids");
}

}  // namespace

StoredModel::StoredModel(const ModelSource& source, bool with_multi_token_head)
    : name_(source.name()), format_(source.is_gguf() ? FileFormat::gguf : FileFormat::folder) {
  source.is_gguf() ? open_gguf(Gguf::open(source)) : open_folder(source);
  settle_multi_token_head(with_multi_token_head);
  if (!source.is_gguf()) split_joined_experts();
  reconcile_biases();
  reconcile_output();
}

void StoredModel::open_folder(const ModelSource& source) {
  config_ = load_config(source);
  family_ = &find_family(config_.family);
  const Safetensors weights = Safetensors::open_model(source);
  files_ = weights.files();
  tensors_ = weights.tensors();
  for (const auto& entry : tensors_) {
    const std::string key = key_of(entry.first);
    const bool is_unused = std::ranges::any_of(
        family_->unused_prefixes, [&](std::string_view it) { return key.starts_with(it); });
    has_unused_ |= is_unused;
    if (!is_unused && !is_constant(entry.first)) untaken_[key] = entry.second;
  }
  joined_ = join_quantized_matrices(load_quantization_settings(source), name_, untaken_);
}

void StoredModel::open_gguf(const Gguf& file) {
  config_ = read_gguf_config(file);
  family_ = &find_family(config_.family);
  files_ = file.files();
  for (const GgufTensor& tensor : file.tensors()) {
    tensors_[tensor.name] = {stored_type(tensor.dtype), tensor.shape, tensor.bytes};
  }
  untaken_ = tensors_;
  std::erase_if(untaken_, [](const auto& it) { return it.first.starts_with(gguf_rope_prefix); });
  block_count_ = GgufSettings(file).size_or("block_count", 0);
}

/// In a GGUF it follows the layers. Of several, only the first is of use.
void StoredModel::settle_multi_token_head(bool is_wanted) {
  config_.extras.has_multi_token_head = is_wanted;
  const std::string_view prefix = family_->multi_token_prefix;
  const std::string mark =
      fmt::format("blocks.{}.multi_token_projection.weight", config_.layer_count);
  if (is_wanted && (prefix.empty() || !untaken_.contains(key_of_parameter(mark))))
    fail("{} has no multi-token head", name_);
  const auto drop = [&](const std::string& start) {
    const size_t count =
        std::erase_if(untaken_, [&](const auto& it) { return it.first.starts_with(start); });
    has_unused_ |= count > 0;
    return count > 0;
  };
  for (int64_t block = config_.layer_count + (is_wanted ? 1 : 0); block < block_count_; ++block)
    drop(fmt::format("blk.{}.", block));
  if (family_->spare_tensors != nullptr)
    std::ranges::for_each(family_->spare_tensors(config_, format_), drop);
  if (prefix.empty()) return;
  if (!is_wanted) drop(std::string(prefix));
  for (int layer = 1; drop(fmt::format("{}{}.{}.", prefix, family_->names.blocks, layer));) ++layer;
}

/// transformers 5 can also store a layer's experts in two tensors, with each gate before what it
/// gates.
void StoredModel::split_joined_experts() {
  const int64_t count = config_.extras.expert_count;
  if (count > 0 && !family_->place_of(config_, "blocks.0.experts_up.weight", format_).is_stack())
    return;
  for (int64_t layer = 0; count > 0 && layer <= config_.layer_count; ++layer) {
    const std::string prefix = key_of(family_->block_prefix(config_, layer)) + "mlp.experts.";
    const auto split = [&](const char* joined_name, std::vector<const char*> names) {
      const auto found = untaken_.find(prefix + joined_name);
      if (found == untaken_.end()) return;
      const StoredTensor joined = found->second;
      const auto share_count = std::ssize(names);
      if (joined.shape.size() != 3 || joined.shape[0] != count ||
          joined.shape[1] % share_count != 0 || joined.bytes.empty()) {
        fail("{}: the tensor {} is {}, which is not {} experts", name_, found->first,
             to_string(joined.shape), count);
      }
      untaken_.erase(found);
      const size_t size_bytes = joined.bytes.size() / (count * share_count);
      for (int64_t i = 0; i < count * share_count; ++i) {
        untaken_[fmt::format("{}{}.{}.weight", prefix, i / share_count, names[i % share_count])] = {
            joined.type,
            {joined.shape[1] / share_count, joined.shape[2]},
            joined.bytes.subspan(i * size_bytes, size_bytes)};
      }
    };
    split("gate_up_proj", {"gate_proj", "up_proj"});
    split("down_proj", {"down_proj"});
  }
}

void StoredModel::reconcile_biases() {
  if (!family_->always_stores_biases || config_.biases) return;
  const auto is_bias = [](const auto& entry) { return entry.first.ends_with(".bias"); };
  config_.biases = std::ranges::any_of(
      untaken_, [&](const auto& entry) { return is_bias(entry) && !is_zero(entry.second.bytes); });
  if (!config_.biases) std::erase_if(untaken_, is_bias);
}

void StoredModel::reconcile_output() {
  if (config_.extras.is_encoder) return;
  const auto output = untaken_.find(key_of_parameter("output.weight"));
  if (!config_.tied_embeddings || output == untaken_.end()) return;
  // Of two tensors that share memory, some writers keep only the output's.
  const StoredTensor& tokens =
      untaken_.emplace(key_of_parameter("tokens.weight"), output->second).first->second;
  config_.tied_embeddings = std::ranges::equal(tokens.bytes, output->second.bytes);
  if (config_.tied_embeddings) untaken_.erase(output);
}

std::string StoredModel::key_of(std::string_view stored_name) const {
  return std::string(format_ == FileFormat::gguf ? stored_name : family_->bare(stored_name));
}

std::string StoredModel::key_of_parameter(std::string_view parameter) const {
  return key_of(family_->place_of(config_, parameter, format_).name);
}

StoredTensor StoredModel::take_tensor(const std::string& name, const Shape& shape) {
  const auto entry = untaken_.extract(key_of(name));
  if (entry.empty()) {
    fail("{}: {} calls for the tensor {}, which the weights lack", name_, config_name(), name);
  }
  const StoredTensor& tensor = entry.mapped();
  // llama.cpp's programs drop leading sizes of 1.
  const auto is_one = [](int64_t size) { return size == 1; };
  const auto sizes_of = std::views::drop_while(is_one);
  if (format_ == FileFormat::gguf ? !std::ranges::equal(sizes_of(tensor.shape), sizes_of(shape))
                                  : tensor.shape != shape) {
    fail("{}: the tensor {} is {}, but {} calls for {}", name_, name, to_string(tensor.shape),
         config_name(), to_string(shape));
  }
  const std::optional<DType> dtype = tensor.dtype();
  if (!dtype || !(is_floating(*dtype) || is_quantized(*dtype))) {
    fail("{}: the tensor {} is {}; weights must be F32, BF16 or F16", name_, name, tensor.type);
  }
  return tensor;
}

StoredParameter StoredModel::take(const std::string& parameter, const Shape& shape) {
  const Place place = family_->place_in(config_, parameter, format_, [&](const std::string& name) {
    return untaken_.contains(key_of(name)) || shared_.contains(key_of(name));
  });
  StoredParameter result{.shape = shape, .arrangement = place.arrangement};
  if (!place.is_stack()) {
    untaken_.insert(shared_.extract(key_of(place.name)));
    result.slabs = {take_tensor(place.name, place.arrangement.stored_shape(shape))};
    if (place.arrangement.share) shared_[key_of(place.name)] = result.slabs.front();
    return result;
  }
  for (int64_t index = 0; index < shape[0]; ++index) {
    result.slabs.push_back(take_tensor(place.name_of(index), {shape[1], shape[2]}));
    if (result.slabs.back().type != result.slabs.front().type) {
      fail("{}: the tensor {} is {}, unlike those of the experts before it", name_,
           place.name_of(index), result.slabs.back().type);
    }
  }
  return result;
}

bool StoredModel::may_be_zeros(std::string_view stored_name) const {
  const auto is_stored_less_one = [&](const TensorRule& rule) {
    if (!rule.in_folder || !stored_name.ends_with(fmt::format("{}.weight", rule.folder)))
      return false;
    Arrangement arrangement;
    rule.in_folder(config_, arrangement);
    return arrangement.values == Arrangement::Values::less_one;
  };
  return stored_name.ends_with("bias") ||
         (format_ != FileFormat::gguf && std::ranges::any_of(family_->tensors, is_stored_less_one));
}

std::vector<std::string> StoredModel::warnings() const {
  std::vector<std::string> warnings = config_.extras.warnings;
  warnings.insert(warnings.end(), joined_.warnings.begin(), joined_.warnings.end());
  for (const MappedFile& file : files_) {
    if (file.is_remote()) continue;
    // A download that reserved its room and then broke off leaves zeros up to the end.
    const Bytes bytes = file.bytes().last(std::min(file.bytes().size(), max_examined_tail_bytes));
    const auto zeros =
        std::find_if(bytes.rbegin(), bytes.rend(), [](std::byte it) { return it != std::byte{0}; });
    const Bytes tail = bytes.last(zeros - bytes.rbegin());
    const auto lost = std::ranges::find_if(tensors_, [&](const auto& entry) {
      const std::byte* end = std::to_address(entry.second.bytes.end());
      return !may_be_zeros(entry.first) && entry.second.bytes.size() >= least_lost_bytes &&
             std::greater_equal()(end, tail.data() + least_lost_bytes) &&
             std::less_equal()(end, std::to_address(tail.end()));
    });
    if (lost == tensors_.end()) continue;
    warnings.push_back(
        fmt::format("{} ends in zeros, within {} too. If its download broke off, fetch it again.",
                    file.path().string(), lost->first));
  }
  return warnings;
}

void StoredModel::require_all_taken() const {
  for (const auto& [name, tensor] : untaken_) {
    if (joined_.spare_biases.contains(name) && is_zero(tensor.bytes)) continue;
    fail("{}: the weights hold the tensor {}, which {} has no place for", name_, name,
         config_name());
  }
}

void StoredModel::release() const {
  for (const MappedFile& file : files_) file.release();
}

}  // namespace ingot
