// Opens token files: Ingot's shards, and the .bin files of llm.c and nanoGPT.

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "ingot/data.h"
#include "train/data/held_out.h"
#include "train/data/nanogpt_characters.h"
#include "train/data/shards.h"

namespace ingot {
namespace {

/// llm.c starts a file with 256 int32s, of which only these mean anything.
struct Header {
  int32_t magic;
  int32_t version;
  int32_t token_count;
};
constexpr size_t header_bytes = 256 * sizeof(int32_t);

struct Format {
  int32_t magic;
  int32_t version;
  int id_bytes;
};
// For GPT-2's vocabulary, and for Llama 3's.
constexpr std::array llmc_formats{Format{20240520, 1, 2}, Format{20240801, 7, 4}};

Tokens::Piece map_bin_file(const Path& path) {
  const MappedFile file(path);
  const Bytes bytes = file.bytes();
  Header header{};
  if (bytes.size() >= sizeof(header)) std::memcpy(&header, bytes.data(), sizeof(header));

  const auto format = std::ranges::find(llmc_formats, header.magic, &Format::magic);
  if (format == llmc_formats.end()) {
    // nanoGPT writes 16-bit ids and nothing else.
    if (bytes.size() % 2 != 0) {
      fail("{} is not a token file: it has no llm.c header, and an odd number of bytes",
           path.string());
    }
    return map_ids(file, 0, 2);
  }
  if (header.version != format->version) {
    fail("{} has llm.c's format {}, and only {} is known", path.string(), header.version,
         format->version);
  }
  const int64_t size_bytes = int64_t{header.token_count} * format->id_bytes + int64_t{header_bytes};
  if (header.token_count < 0 || std::ssize(bytes) != size_bytes) {
    fail("{} is damaged: it has {} bytes, and its header's {} tokens need {}", path.string(),
         bytes.size(), header.token_count, size_bytes);
  }
  return map_ids(file, header_bytes, format->id_bytes);
}

/// Whether the file's name has `word` between underscores, as in fineweb_train_000001.bin.
bool is_named(const Path& path, const std::string& word) {
  return ("_" + path.stem().string() + "_").find("_" + word + "_") != std::string::npos;
}

std::vector<Path> bin_files_in(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".bin") paths.push_back(entry.path());
  }
  if (error) fail("cannot read {}: {}", folder.string(), error.message());
  std::ranges::sort(paths);
  return paths;
}

TextData map_bin_files(const Path& path) {
  Tokens training;
  Tokens validation;
  if (is_folder(path)) {
    for (const Path& file : bin_files_in(path)) {
      if (is_named(file, "val")) {
        validation.append(map_bin_file(file));
      } else if (is_named(file, "train")) {
        training.append(map_bin_file(file));
      }
    }
    if (training.size() == 0) {
      fail(
          "{0} has no tokens to train on: no tokens.json, and no .bin file with \"train\" in its "
          "name. For a folder of texts, run `ingot prepare --data {0} --out DIR` first.",
          path.string());
    }
  } else {
    training.append(map_bin_file(path));
  }
  if (validation.size() == 1) fail("{} has 1 token for validation, which needs 2", path.string());
  if (validation.size() == 0) {
    std::tie(training, validation) =
        hold_out(training, std::min(tenth_of(training.size()), max_held_out_of_files));
  }
  return {path.string(), training, validation, TextData::Order::epochs};
}

}  // namespace

bool names_token_files(const Path& path) { return is_folder(path) || path.extension() == ".bin"; }

TokenFiles open_token_files(const Path& path) {
  if (holds_shards(path)) return open_shards(path);
  TokenFiles files{map_bin_files(path)};
  const Path characters = (is_folder(path) ? path : path.parent_path()) / "meta.pkl";
  if (is_file(characters)) files.tokenizer = read_nanogpt_characters(characters);
  return files;
}

}  // namespace ingot
