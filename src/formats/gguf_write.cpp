#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "formats/gguf.h"
#include "formats/gguf_layout.h"

namespace ingot {
namespace {

constexpr uint32_t version = 3;

template <typename Number>
std::string encode(Number value) {
  return std::string(text_of(std::as_bytes(std::span(&value, 1))));
}

std::string encode_type(GgufType type) { return encode(static_cast<uint32_t>(type)); }

std::string encode_text(std::string_view text) {
  return encode<uint64_t>(text.size()).append(text);
}

std::string start_list(GgufType item_type, size_t count) {
  return encode_type(GgufType::list) + encode_type(item_type) + encode<uint64_t>(count);
}

uint64_t stored_bytes(const GgufTensor& tensor) {
  return size_of(tensor.dtype, element_count(tensor.shape));
}

std::string encode_entry(const GgufTensor& tensor, uint64_t offset) {
  const auto type =
      std::ranges::find(gguf_tensor_types, std::optional(tensor.dtype), &GgufTensorType::dtype);
  if (type == gguf_tensor_types.end() || tensor.shape.empty() ||
      tensor.shape.back() % block_length(tensor.dtype) != 0) {
    fail("a GGUF cannot hold {} as {} {}", tensor.name, to_string(tensor.dtype),
         to_string(tensor.shape));
  }
  std::string entry = encode_text(tensor.name) + encode(static_cast<uint32_t>(tensor.shape.size()));
  for (const int64_t size : tensor.shape | std::views::reverse) entry += encode(size);
  return entry + encode(type->number) + encode(offset);
}

std::string encode_header(const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors) {
  std::string header = std::string(gguf_magic) + encode(version) +
                       encode<uint64_t>(tensors.size()) +
                       encode<uint64_t>(metadata.encoded().size());
  for (const auto& [key, value] : metadata.encoded()) header.append(encode_text(key)).append(value);
  uint64_t offset = 0;
  for (const GgufTensor& tensor : tensors) {
    header += encode_entry(tensor, offset);
    offset += stored_bytes(tensor);
    offset += padding_after(offset, gguf_default_alignment);
  }
  return header;
}

void pad(const File& file, uint64_t size_bytes) {
  constexpr std::array<std::byte, gguf_default_alignment> zeros{};
  file.write(std::span(zeros).first(padding_after(size_bytes, zeros.size())));
}

}  // namespace

void GgufMetadata::set_text(const std::string& key, std::string_view text) {
  encoded_[key] = encode_type(GgufType::text) + encode_text(text);
}

void GgufMetadata::set_integer(const std::string& key, int64_t value) {
  if (!std::in_range<uint32_t>(value)) fail("a GGUF cannot hold {} as {}", value, key);
  encoded_[key] = encode_type(GgufType::u32) + encode(static_cast<uint32_t>(value));
}

void GgufMetadata::set_number(const std::string& key, double value) {
  encoded_[key] = encode_type(GgufType::f32) + encode(static_cast<float>(value));
}

void GgufMetadata::set_boolean(const std::string& key, bool value) {
  encoded_[key] = encode_type(GgufType::boolean) + encode(value);
}

void GgufMetadata::set_texts(const std::string& key, std::span<const std::string> texts) {
  std::string& list = encoded_[key] = start_list(GgufType::text, texts.size());
  for (const std::string& text : texts) list += encode_text(text);
}

void GgufMetadata::set_integers(const std::string& key, std::span<const int32_t> values) {
  encoded_[key] = start_list(GgufType::i32, values.size()).append(text_of(std::as_bytes(values)));
}

void GgufMetadata::set_numbers(const std::string& key, std::span<const float> values) {
  encoded_[key] = start_list(GgufType::f32, values.size()).append(text_of(std::as_bytes(values)));
}

void GgufMetadata::copy(const GgufValue& value) {
  if (value.present()) encoded_[value.key()] = text_of(value.encoded());
}

void write_gguf(const Path& path, const GgufMetadata& metadata,
                const std::vector<GgufTensor>& tensors,
                const std::function<void(size_t index, const File& file)>& write_tensor) {
  const std::string header = encode_header(metadata, tensors);
  write_file_with(path, [&](const File& file) {
    file.write(bytes_of(header));
    pad(file, header.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      write_tensor(i, file);
      pad(file, stored_bytes(tensors[i]));
    }
  });
}

}  // namespace ingot
