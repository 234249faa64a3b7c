#include "models/stored_model.h"

#include <algorithm>

#include "core/error.h"
#include "models/family.h"
#include "models/gguf_config.h"
#include "models/gguf_names.h"

namespace ingot {
namespace {

// Loading holds one piece beside the model. Shorter ones would cost more transfers to a GPU.
constexpr int64_t piece_elements = int64_t{1} << 21;

bool is_zero(Bytes bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

}  // namespace

std::vector<Range> StoredParameter::pieces() const {
  if (transposed || shape.size() == 1) return {{0, shape[0]}};
  // Whole heads, and an even number of rows, which starts each piece on a 32-bit word.
  const int64_t unit = paired_head_size > 0 ? paired_head_size : 2;
  const int64_t row_length = element_count(shape) / shape[0];
  const int64_t step = std::max<int64_t>(piece_elements / row_length / unit, 1) * unit;
  std::vector<Range> ranges;
  for (int64_t first = 0; first < shape[0]; first += step) {
    ranges.push_back({first, std::min(first + step, shape[0])});
  }
  return ranges;
}

HostTensor StoredParameter::read(Range rows, DType wanted) const {
  if (transposed) return convert(tensor, wanted, true);
  const size_t row_bytes = tensor.bytes.size() / shape[0];
  StoredTensor part{tensor.type, shape,
                    tensor.bytes.subspan(rows.begin * row_bytes, rows.size() * row_bytes)};
  part.shape[0] = rows.size();
  HostTensor result = convert(part, wanted);
  if (paired_head_size > 0) arrange_pairs(result, paired_head_size, RowPairs::halves);
  return result;
}

StoredModel::StoredModel(const ModelSource& source)
    : name_(source.name()), is_gguf_(source.is_gguf()) {
  is_gguf_ ? open_gguf(source.gguf_path()) : open_folder(source);
  for (const auto& [name, tensor] : tensors_) {
    const bool is_constant = is_gguf_ ? name == gguf_rope_divisors : Family::is_constant(name);
    if (!is_constant) untaken_[key_of(name)] = tensor;
  }
  reconcile_biases();
  reconcile_output();
}

void StoredModel::open_folder(const ModelSource& source) {
  config_ = load_config(source);
  const Safetensors weights = Safetensors::open_model(source);
  files_ = weights.files();
  tensors_ = weights.tensors();
}

void StoredModel::open_gguf(const Path& path) {
  const Gguf file(path);
  config_ = read_gguf_config(file);
  files_ = {file.file()};
  for (const GgufTensor& tensor : file.tensors()) {
    tensors_[tensor.name] = {stored_type(tensor.dtype), tensor.shape, tensor.bytes};
  }
}

void StoredModel::reconcile_biases() {
  if (!find_family(config_.family).always_stores_biases || config_.biases) return;
  const auto is_bias = [](const auto& entry) { return entry.first.ends_with(".bias"); };
  config_.biases = std::ranges::any_of(
      untaken_, [&](const auto& entry) { return is_bias(entry) && !is_zero(entry.second.bytes); });
  if (!config_.biases) std::erase_if(untaken_, is_bias);
}

void StoredModel::reconcile_output() {
  const auto output = untaken_.find(key_of_parameter("output.weight"));
  if (!config_.tied_embeddings || output == untaken_.end()) return;
  // Of two tensors that share memory, some writers keep only the output's.
  const StoredTensor& tokens =
      untaken_.emplace(key_of_parameter("tokens.weight"), output->second).first->second;
  config_.tied_embeddings = std::ranges::equal(tokens.bytes, output->second.bytes);
  if (config_.tied_embeddings) untaken_.erase(output);
}

std::string StoredModel::key_of(std::string_view stored_name) const {
  const std::string_view prefix = find_family(config_.family).base_prefix;
  return std::string(stored_name.substr(stored_name.starts_with(prefix) ? prefix.size() : 0));
}

std::string StoredModel::key_of_parameter(std::string_view parameter) const {
  return is_gguf_ ? gguf_place(config_, parameter).name
                  : key_of(find_family(config_.family).stored_name(parameter).name);
}

StoredParameter StoredModel::take(const std::string& parameter, const Shape& shape) {
  StoredParameter result{.shape = shape};
  std::string name;
  Shape expected;
  if (is_gguf_) {
    const GgufPlace place = gguf_place(config_, parameter);
    name = place.name;
    expected = gguf_shape(shape);
    result.paired_head_size = place.paired_head_size;
  } else {
    const StoredName place = find_family(config_.family).stored_name(parameter);
    name = place.name;
    expected = place.transposed ? Shape{shape[1], shape[0]} : shape;
    result.transposed = place.transposed;
  }

  const auto entry = untaken_.extract(key_of(name));
  if (entry.empty()) {
    fail("{}: {} calls for the tensor {}, which the weights lack", name_, config_name(), name);
  }
  result.tensor = entry.mapped();
  if (result.tensor.shape != expected) {
    fail("{}: the tensor {} is {}, but {} calls for {}", name_, name,
         to_string(result.tensor.shape), config_name(), to_string(expected));
  }
  const std::optional<DType> dtype = result.tensor.dtype();
  if (!dtype || !(is_floating(*dtype) || is_quantized(*dtype))) {
    fail("{}: the tensor {} is {}; weights must be F32, BF16 or F16", name_, name,
         result.tensor.type);
  }
  return result;
}

void StoredModel::require_all_taken() const {
  if (untaken_.empty()) return;
  fail("{}: the weights hold the tensor {}, which {} has no place for", name_,
       untaken_.begin()->first, config_name());
}

void StoredModel::release() const {
  for (const MappedFile& file : files_) file.release();
}

}  // namespace ingot
