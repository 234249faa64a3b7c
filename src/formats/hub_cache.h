#pragma once

#include <string>
#include <vector>

#include "formats/file.h"

// The layout that huggingface_hub also reads and writes:
//
//   models--OWNER--MODEL/refs/REVISION          the commit
//   models--OWNER--MODEL/blobs/ETAG             a file's contents
//   models--OWNER--MODEL/snapshots/COMMIT/FILE  a link to its blob
//   models--OWNER--MODEL/.no_exist/COMMIT/FILE  marks a file that the commit lacks
//
// A data set's folder starts with "datasets--".

namespace ingot {

/// Where "OWNER/MODEL" is kept.
Path cache_folder(const Path& cache, std::string model, bool is_data_set = false);

/// With their subfolders, in order.
std::vector<std::string> files_in_snapshot(const Path& snapshot);

/// Whether all the safetensors files of a model or an adapter are there.
bool has_weights(const Path& snapshot);

struct CachedModel {
  std::string name;
  Path folder;
  size_t size_bytes = 0;  ///< Of every revision and unfinished download, each file once.
  bool has_safetensors = false;
  std::vector<std::string> gguf_files = {};
};

/// In order of name.
std::vector<CachedModel> cached_models(const Path& cache);

}  // namespace ingot
