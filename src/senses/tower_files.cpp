#include "senses/tower_files.h"

#include <algorithm>

#include "core/checksum.h"
#include "core/error.h"
#include "model/config_file.h"
#include "model/host_tensor.h"
#include "model/setting.h"
#include "text/words.h"

namespace ingot {
namespace {

constexpr size_t sample_bytes = 4096;

/// Without the parts that only some versions of transformers write.
std::string plain_name(std::string_view name) {
  if (name.starts_with("model.")) name.remove_prefix(name.find('.') + 1);
  return replace_all(replace_all(name, ".vision_model.", "."), ".linear.weight", ".weight");
}

JsonValue read_if_there(const ModelSource& source, const std::string& file) {
  const std::optional<Path> path = source.find(file);
  return path ? JsonValue::read(*path) : JsonValue();
}

}  // namespace

StoredName StoredName::operator/(const StoredName& part) const {
  return {folder + "." + part.folder, gguf + "." + part.gguf};
}

TowerFiles::TowerFiles(const ModelSource& folder, Device device, DType dtype)
    : name_(folder.name()),
      device_(std::move(device)),
      dtype_(dtype),
      config_(read_with_infinities(folder.require("config.json"))),
      processors_(read_if_there(folder, "processor_config.json")),
      only_processor_(read_if_there(folder, "preprocessor_config.json")) {
  if (!processors_.present() && !only_processor_.present())
    folder.fail_for_lack_of("preprocessor_config.json");
  const Safetensors weights = Safetensors::open_model(folder);
  files_ = weights.files();
  for (const auto& [name, tensor] : weights.tensors()) tensors_[plain_name(name)] = tensor;
}

TowerFiles::TowerFiles(const Gguf& mmproj, Device device, DType dtype)
    : name_(mmproj.name()),
      device_(std::move(device)),
      dtype_(dtype),
      mmproj_(mmproj),
      files_(mmproj.files()) {
  for (const GgufTensor& tensor : mmproj.tensors())
    tensors_[tensor.name] = {stored_type(tensor.dtype), tensor.shape, tensor.bytes};
}

JsonValue TowerFiles::processor(std::string_view kind) const {
  return processors_[kind].present() ? processors_[kind] : only_processor_;
}

GgufValue TowerFiles::metadata(std::string_view key) const {
  const std::string whole = "clip." + std::string(key);
  return mmproj_ ? (*mmproj_)[whole] : GgufValue(name_, whole);
}

int64_t TowerFiles::size(const JsonValue& json, std::string_view key, int64_t fallback) const {
  if (json.present()) return json.integer(1, max_config_size);
  return metadata(key).present() ? metadata(key).integer(1, max_config_size) : fallback;
}

float TowerFiles::number(const JsonValue& json, std::string_view key, double fallback) const {
  return static_cast<float>(read_positive(json, metadata(key).number_or(fallback)));
}

bool TowerFiles::has(const StoredName& name) const { return tensors_.contains(own(name)); }

const StoredTensor& TowerFiles::find(const StoredName& name) const {
  if (!has(name)) fail("{} lacks the tensor {}", name_, own(name));
  return tensors_.at(own(name));
}

const Shape& TowerFiles::shape_of(const StoredName& name) const {
  const Shape& shape = find(name).shape;
  if (shape.empty() || element_count(shape) == 0)
    fail("{}: the tensor {} has the shape {}", name_, own(name), to_string(shape));
  return shape;
}

Tensor TowerFiles::take(const StoredName& name, const Shape& shape, DType dtype) {
  StoredTensor tensor = find(name);
  if (element_count(tensor.shape) != element_count(shape) ||
      (shape.size() > 1 && (tensor.shape.empty() || tensor.shape[0] != shape[0]))) {
    fail("{}: the tensor {} is {}, but this model calls for {}", name_, own(name),
         to_string(tensor.shape), to_string(shape));
  }
  const DType stored = tensor.dtype().value_or(DType::i32);
  if (!is_floating(stored) && !is_quantized(stored))
    fail("{}: the tensor {} is {}; weights must be F32, BF16 or F16", name_, own(name),
         tensor.type);
  fingerprint_ =
      checksum(tensor.bytes.first(std::min(tensor.bytes.size(), sample_bytes)), fingerprint_);
  tensor.shape = shape;
  Tensor result = stored == dtype
                      ? Tensor::from_bytes(device_, shape, dtype, tensor.bytes)
                      : Tensor::from_bytes(device_, shape, dtype, convert(tensor, dtype).bytes);
  for (const MappedFile& file : files_) file.release();
  return result;
}

Tensor TowerFiles::take(const StoredName& name, const ParameterInfo& info) {
  return take(name, info.shape, info.role == ParameterRole::exact ? DType::f32 : dtype_);
}

ParameterSource TowerFiles::module(const StoredName& name) {
  return ParameterSource(
      [this, name](const ParameterInfo& info) { return take(name / info.name, info); });
}

ParameterSource TowerFiles::blocks(const StoredName& prefix, std::vector<BlockName> names) {
  return ParameterSource([this, prefix, names = std::move(names)](const ParameterInfo& info) {
    // "blocks.NUMBER.MODULE.KIND"
    const std::string rest = info.name.substr(info.name.find('.') + 1);
    const std::string parameter = rest.substr(rest.find('.') + 1);
    const size_t dot = parameter.rfind('.');
    if (std::ranges::count(names, parameter, &BlockName::ours) > 0)
      return zeros(device_, info.shape);
    const auto found = std::ranges::find(names, parameter.substr(0, dot), &BlockName::ours);
    if (found == names.end()) fail("a tower has no place for the parameter {}", info.name);
    return take(prefix / rest.substr(0, rest.find('.')) / found->stored / parameter.substr(dot + 1),
                info);
  });
}

}  // namespace ingot
