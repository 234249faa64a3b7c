#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/error.h"
#include "formats/gguf_layout.h"
#include "formats/impostor.h"
#include "formats/json.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

// The format's own limit.
constexpr uint64_t max_header_bytes = 100'000'000;
constexpr size_t max_rank = 32;
constexpr int64_t max_size = std::numeric_limits<int64_t>::max();

struct ElementType {
  std::string_view name;
  int64_t size_bytes;
  std::optional<DType> dtype;
};

constexpr auto element_types = std::to_array<ElementType>({
    {"F32", 4, DType::f32},
    {"BF16", 2, DType::bf16},
    {"F16", 2, DType::f16},
    {"I32", 4, DType::i32},
    {"F64", 8},
    {"I64", 8},
    {"U64", 8},
    {"U32", 4},
    {"I16", 2},
    {"U16", 2},
    {"I8", 1},
    {"U8", 1},
    {"BOOL", 1},
    {"F8_E4M3", 1},
    {"F8_E5M2", 1},
});

const ElementType* find_type(std::string_view name) {
  const auto found = std::ranges::find(element_types, name, &ElementType::name);
  return found == element_types.end() ? nullptr : &*found;
}

StoredTensor read_entry(const Path& path, const std::string& name, const JsonValue& entry,
                        Bytes data) {
  StoredTensor tensor{.type = entry["dtype"].text()};
  const ElementType* type = find_type(tensor.type);
  if (type == nullptr) entry["dtype"].reject("which is not a known type");

  if (!entry["shape"].is_list()) entry["shape"].reject("but should be a list");
  const std::vector<JsonValue> sizes = entry["shape"].items();
  if (sizes.size() > max_rank)
    fail("{} is damaged: {} has {} dimensions", path.string(), name, sizes.size());
  int64_t size_bytes = type->size_bytes;
  for (const JsonValue& size : sizes) {
    tensor.shape.push_back(size.integer(0, max_size / std::max<int64_t>(size_bytes, 1)));
    size_bytes *= tensor.shape.back();
  }

  const std::vector<JsonValue> offsets = entry["data_offsets"].items();
  if (offsets.size() != 2) entry["data_offsets"].reject("but should be two offsets");
  const int64_t begin = offsets[0].integer(0, max_size);
  const int64_t end = offsets[1].integer(begin, max_size);
  if (end - begin != size_bytes) {
    fail("{} is damaged: {} is {} {}, which takes {} bytes, but has {}", path.string(), name,
         tensor.type, to_string(tensor.shape), size_bytes, end - begin);
  }
  if (std::cmp_greater(end, data.size())) {
    fail("{} is truncated: {} ends {} bytes past its end. Copy or download it again.",
         path.string(), name, end - static_cast<int64_t>(data.size()));
  }
  tensor.bytes = data.subspan(begin, size_bytes);
  return tensor;
}

}  // namespace

std::optional<DType> StoredTensor::dtype() const {
  if (const ElementType* found = find_type(type)) return found->dtype;
  const auto blocks = std::ranges::find(gguf_tensor_types, type, &GgufTensorType::name);
  return blocks != gguf_tensor_types.end() ? blocks->dtype : std::nullopt;
}

std::string stored_type(DType dtype) {
  const std::optional key(dtype);
  return std::string(is_quantized(dtype)
                         ? std::ranges::find(gguf_tensor_types, key, &GgufTensorType::dtype)->name
                         : std::ranges::find(element_types, key, &ElementType::dtype)->name);
}

void Safetensors::add_file(const MappedFile& file) {
  const Path& path = file.path();
  const Bytes bytes = files_.emplace_back(file).bytes();
  uint64_t header_bytes = 0;
  if (bytes.size() < sizeof header_bytes) {
    fail("{} is truncated: it has only {} bytes", path.string(), bytes.size());
  }
  file.fetch(bytes.first(sizeof header_bytes));
  std::memcpy(&header_bytes, bytes.data(), sizeof header_bytes);
  const Bytes rest = bytes.subspan(sizeof header_bytes);
  if (header_bytes > max_header_bytes) {
    reject_impostor(text_of(bytes), path.string());
    fail("{} is not a safetensors file", path.string());
  }
  if (header_bytes > rest.size()) {
    fail("{} is truncated: it ends inside its header. Copy or download it again.", path.string());
  }

  file.fetch(rest.first(header_bytes));
  const JsonValue header = JsonValue::parse(text_of(rest.first(header_bytes)), path.string());
  std::vector<Bytes> ranges;
  for (const auto& [name, entry] : header.members()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : entry.members()) metadata_[key] = value.text();
      continue;
    }
    const StoredTensor tensor = read_entry(path, name, entry, rest.subspan(header_bytes));
    if (!tensors_.emplace(name, tensor).second) {
      fail("{} holds {}, and so does another shard", path.string(), name);
    }
    ranges.push_back(tensor.bytes);
  }
  require_whole(path.string(), std::move(ranges), rest.subspan(header_bytes), 1);
}

Safetensors Safetensors::open_file(const Path& path) {
  Safetensors result;
  result.add_file(MappedFile(path));
  return result;
}

Safetensors Safetensors::open_model(const ModelSource& source) {
  Safetensors result;
  if (const auto file = source.map_weights("model.safetensors")) {
    result.add_file(*file);
    return result;
  }
  const auto index_path = source.find("model.safetensors.index.json");
  if (!index_path) {
    // Only in a folder: the hub would download it.
    for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
      const Path folder = source.name();
      if (is_file(folder / name)) reject_pickle((folder / "pytorch_model.bin").string());
    }
    source.fail_for_lack_of("model.safetensors");
  }

  const auto weight_map = JsonValue::read(*index_path)["weight_map"].members();
  std::set<std::string> shards;
  for (const auto& [name, shard] : weight_map) {
    if (!is_plain_name(shard.text())) shard.reject("but should name a file in the same folder");
    shards.insert(shard.text());
  }
  for (const std::string& shard : shards) {
    const std::optional<MappedFile> file = source.map_weights(shard);
    if (!file) source.fail_for_lack_of(shard);
    result.add_file(*file);
  }
  for (const auto& [name, shard] : weight_map) {
    if (!result.tensors_.contains(name)) shard.reject("which does not hold that tensor");
  }
  return result;
}

void write_safetensors(const Path& path, const StoredTensors& tensors, const Metadata& metadata) {
  write_safetensors(path, tensors, metadata, [&](const std::string& name, const File& file) {
    file.write(tensors.at(name).bytes);
  });
}

void write_safetensors(
    const Path& path, const StoredTensors& tensors, const Metadata& metadata,
    const std::function<void(const std::string& name, const File& file)>& write_tensor) {
  nlohmann::json header = {{"__metadata__", metadata}};
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const ElementType* type = find_type(tensor.type);
    if (type == nullptr) fail("safetensors cannot hold {}, which is {}", name, tensor.type);
    const int64_t end = offset + element_count(tensor.shape) * type->size_bytes;
    header[name] = {
        {"dtype", tensor.type}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }

  // Readers that map the file expect the data to start on a multiple of 8.
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::array<uint64_t, 1> header_bytes{text.size()};
  write_file_with(path, [&](const File& file) {
    file.write(std::as_bytes(std::span(header_bytes)));
    file.write(bytes_of(text));
    for (const auto& [name, tensor] : tensors) write_tensor(name, file);
  });
}

}  // namespace ingot
