#pragma once

#include <memory>

#include "ingot/media.h"
#include "ingot/percept.h"
#include "ingot/tokenizer.h"
#include "senses/tower_files.h"

namespace ingot {

/// What a tower is built from.
struct TowerContext {
  TowerFiles& files;
  const Tokenizer& tokenizer;
  int64_t text_width = 0;
  int64_t max_picture_rows = 0;

  /// A percept that has only these. Throws if the tokenizer lacks one.
  Percept marked(const char* mark, const char* placeholder) const;
};

/// A picture, ready for its tower.
struct Glance {
  Percept percept;  ///< Without its hash and its rows.
  std::vector<Image> tiles;
};

class Eye {
 public:
  virtual ~Eye() = default;

  /// Uses no device.
  virtual Glance look(const Image& image) const = 0;
  /// `[rows, depth * the text's width]`
  virtual Tensor rows_of(const Image& tile) const = 0;
};

class Ear {
 public:
  virtual ~Ear() = default;

  /// Without its hash and its rows. Uses no device.
  virtual Percept describe(const Sound& sound) const = 0;
  virtual Tensor rows_of(const Sound& sound) const = 0;
};

// Each is a file of this folder.
std::unique_ptr<Eye> merged_patches(const TowerContext& context);
std::unique_ptr<Eye> square_patches(const TowerContext& context);
std::unique_ptr<Eye> tiled_patches(const TowerContext& context);
std::unique_ptr<Eye> pooled_patches(const TowerContext& context);
std::unique_ptr<Ear> conformer(const TowerContext& context);

std::string repeated(std::string_view text, int64_t count);

}  // namespace ingot
