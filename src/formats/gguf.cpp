#include "formats/gguf.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "formats/gguf_layout.h"
#include "formats/impostor.h"

namespace ingot {
namespace {

constexpr uint64_t max_entry_count = 65'536;
constexpr uint32_t max_rank = 4;
constexpr uint64_t max_element_count = uint64_t{1} << 48;
constexpr int64_t max_alignment = 1 << 20;

/// A row of the table of tensors.
struct Entry {
  std::string name;
  Shape shape;
  uint64_t element_count = 1;
  uint32_t type = 0;
  uint64_t offset = 0;
};

void check_version(GgufReader& reader) {
  if (!text_of(reader.rest()).starts_with(gguf_magic)) {
    reject_impostor(text_of(reader.rest()), std::string(reader.source()));
    fail("{} is not a GGUF file", reader.source());
  }
  reader.take(gguf_magic.size());
  const auto version = reader.read<uint32_t>();
  if (version == 2 || version == 3) return;
  if (version == 3 << 24) fail("{} is big-endian, which is not implemented", reader.source());
  fail("{} is of GGUF version {}; only 2 and 3 are implemented", reader.source(), version);
}

Entry read_entry(GgufReader& reader) {
  Entry entry{.name = std::string(reader.read_name())};
  const auto rank = reader.read<uint32_t>();
  if (rank == 0 || rank > max_rank) {
    fail("{} is damaged: {} has {} dimensions", reader.source(), entry.name, rank);
  }
  for (uint32_t i = 0; i < rank; ++i) {
    const uint64_t most = max_element_count / std::max<uint64_t>(entry.element_count, 1);
    const uint64_t size = reader.read_count("a size of " + entry.name, most);
    entry.shape.insert(entry.shape.begin(), static_cast<int64_t>(size));
    entry.element_count *= size;
  }
  entry.type = reader.read<uint32_t>();
  entry.offset = reader.read<uint64_t>();
  return entry;
}

GgufTensor locate(const std::string& source, const Entry& entry, DType dtype, Bytes data,
                  uint64_t alignment) {
  if (entry.shape.back() % block_length(dtype) != 0) {
    fail("{} is damaged: {} is {} {}, but that type's rows are multiples of {}", source, entry.name,
         to_string(dtype), to_string(entry.shape), block_length(dtype));
  }
  if (entry.offset % alignment != 0) fail("{} is damaged: {} is not aligned", source, entry.name);
  const uint64_t size_bytes = entry.element_count / block_length(dtype) * size_of(dtype);
  if (entry.offset > data.size() || size_bytes > data.size() - entry.offset) {
    fail("{} is truncated: {} ends past its end. Copy or download it again.", source, entry.name);
  }
  return {entry.name, dtype, entry.shape, data.subspan(entry.offset, size_bytes)};
}

std::vector<Bytes> distinct_ranges(const std::string& source,
                                   const std::vector<GgufTensor>& tensors) {
  std::set<std::string_view> names;
  std::vector<Bytes> ranges;
  for (const GgufTensor& tensor : tensors) {
    if (!names.insert(tensor.name).second) fail("{} holds {} twice", source, tensor.name);
    ranges.push_back(tensor.bytes);
  }
  return ranges;
}

uint64_t alignment_from(const GgufValue& value) {
  if (!value.present()) return gguf_default_alignment;
  const auto alignment = static_cast<uint64_t>(value.integer(8, max_alignment));
  if (!std::has_single_bit(alignment)) value.reject("but should be a power of two");
  return alignment;
}

}  // namespace

Gguf::Gguf(const MappedFile& file) : name_(file.path().string()), files_{file} {
  GgufReader reader(name_, file);
  check_version(reader);
  tensor_count_ = reader.read_count("the number of tensors", max_entry_count);
  const uint64_t key_count = reader.read_count("the number of keys", max_entry_count);
  for (uint64_t i = 0; i < key_count; ++i) {
    const GgufValue value(reader, file);
    if (!metadata_.emplace(value.key(), value).second)
      fail("{} holds {} twice", name_, value.key());
  }
  std::vector<Entry> entries(tensor_count_);
  for (Entry& entry : entries) entry = read_entry(reader);
  if (entries.empty()) return;

  const uint64_t alignment = alignment_from((*this)["general.alignment"]);
  reader.take(padding_after(file.bytes().size() - reader.rest().size(), alignment));
  for (const Entry& entry : entries) {
    const auto type = std::ranges::find(gguf_tensor_types, entry.type, &GgufTensorType::number);
    const bool known = type != gguf_tensor_types.end();
    if (known && type->dtype) {
      tensors_.push_back(locate(name_, entry, *type->dtype, reader.rest(), alignment));
    } else if (refusal_.empty()) {
      refusal_ =
          fmt::format("{} is {}", entry.name,
                      known ? std::string(type->name) : fmt::format("of type {}", entry.type));
    }
  }
  // The end of a tensor of an unknown type is not known.
  require_whole(name_, distinct_ranges(name_, tensors_), reader.rest(),
                refusal_.empty() ? alignment : SIZE_MAX);
  for (const GgufTensor& tensor : tensors_) {
    // These few numbers are settings, which are read with the metadata.
    if (tensor.name.starts_with("rope_")) file.fetch(tensor.bytes);
  }
}

GgufValue Gguf::operator[](std::string_view key) const {
  const auto found = metadata_.find(key);
  return found != metadata_.end() ? found->second : GgufValue(name_, std::string(key));
}

const std::vector<GgufTensor>& Gguf::tensors() const {
  if (!refusal_.empty()) {
    std::string implemented;
    for (const GgufTensorType& type : gguf_tensor_types) {
      if (type.dtype)
        implemented += fmt::format("{}{}", implemented.empty() ? "" : ", ", type.name);
    }
    fail("{}: {}, which is not implemented. The types are {}.", name_, refusal_, implemented);
  }
  return tensors_;
}

}  // namespace ingot
