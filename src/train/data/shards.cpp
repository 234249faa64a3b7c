#include "train/data/shards.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "core/error.h"
#include "formats/json.h"
#include "train/data/held_out.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little, "ids are mapped as they are stored");

constexpr const char* manifest_name = "tokens.json";
constexpr int version = 1;
constexpr int64_t max_tokens = std::numeric_limits<int64_t>::max() / 1024;

Path shard_path(const Path& folder, int64_t shard) {
  return folder / fmt::format("shard-{:05}.tokens", shard);
}

}  // namespace

bool holds_shards(const Path& folder) { return is_file(folder / manifest_name); }

Tokens::Piece map_ids(const MappedFile& file, size_t header_bytes, int id_bytes) {
  const Bytes ids = file.bytes().subspan(header_bytes);
  return {{std::make_shared<MappedFile>(file), ids.data()}, std::ssize(ids) / id_bytes, id_bytes};
}

TokenFiles open_shards(const Path& folder) {
  const JsonValue manifest = JsonValue::read(folder / manifest_name);
  if (manifest["ingot_tokens_version"].number_or(0) != version) {
    manifest["ingot_tokens_version"].reject(
        fmt::format("and this version of Ingot reads format {}", version));
  }
  const auto id_bytes = static_cast<int>(manifest["id_bytes"].integer(2, 4));
  if (id_bytes == 3) manifest["id_bytes"].reject("but should be 2 or 4");
  const int64_t token_count = manifest["tokens"].integer(0, max_tokens);
  const int64_t shard_tokens = manifest["shard_tokens"].integer(1, max_tokens);

  Tokens all;
  for (int64_t shard = 0; all.size() < token_count; ++shard) {
    const Path path = shard_path(folder, shard);
    const MappedFile file(path);
    const int64_t size_bytes = std::min(shard_tokens, token_count - all.size()) * id_bytes;
    if (std::ssize(file.bytes()) != size_bytes) {
      fail("{} is damaged: it has {} bytes and should have {}. Prepare the data again.",
           path.string(), file.bytes().size(), size_bytes);
    }
    all.append(map_ids(file, 0, id_bytes));
  }
  const auto [training, validation] =
      hold_out(all, manifest["validation_tokens"].integer(2, token_count));
  return {{folder.string(), training, validation, TextData::Order::epochs},
          Tokenizer::load(folder)};
}

ShardWriter::ShardWriter(Path folder, Tokenizer tokenizer, int64_t shard_tokens)
    : folder_(std::move(folder)),
      tokenizer_(std::move(tokenizer)),
      shard_tokens_(shard_tokens),
      id_bytes_(tokenizer_.vocabulary_size() <= 1 << 16 ? 2 : 4) {
  if (shard_tokens < 1) fail("a shard must hold at least 1 token, not {}", shard_tokens);
}

void ShardWriter::start_shard() {
  if (file_) file_->flush();
  file_.emplace(shard_path(folder_, shard_count_++), File::Mode::replace);
}

void ShardWriter::append(std::span<const int32_t> ids) {
  while (!ids.empty()) {
    if (token_count_ == shard_count_ * shard_tokens_) start_shard();
    const int64_t room = shard_count_ * shard_tokens_ - token_count_;
    const auto fitting = ids.first(std::min<int64_t>(room, std::ssize(ids)));
    if (id_bytes_ == 2) {
      const std::vector<uint16_t> narrow(fitting.begin(), fitting.end());
      file_->write(std::as_bytes(std::span(narrow)));
    } else {
      file_->write(std::as_bytes(fitting));
    }
    token_count_ += std::ssize(fitting);
    ids = ids.subspan(fitting.size());
  }
}

void ShardWriter::finish(int64_t validation_tokens) {
  if (file_) file_->flush();
  tokenizer_.save(folder_);
  write_file(folder_ / manifest_name,
             fmt::format(R"({{
  "ingot_tokens_version": {},
  "id_bytes": {},
  "tokens": {},
  "shard_tokens": {},
  "validation_tokens": {}
}}
)",
                         version, id_bytes_, token_count_, shard_tokens_, validation_tokens));
}

}  // namespace ingot
