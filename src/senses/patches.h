#pragma once

#include <array>

#include "media/resize.h"
#include "model/stack.h"
#include "senses/towers.h"

// What the towers for pictures have in common. Patches are always in the order of reading.

namespace ingot {

struct Extent {
  int64_t width = 0;
  int64_t height = 0;

  int64_t count() const { return width * height; }
  Extent operator/(int64_t side) const { return {width / side, height / side}; }
};

inline Extent size_of(const Image& image) { return {image.width, image.height}; }

/// With the picture's proportions, sides that are multiples of `unit`, and about so many pixels.
Extent fitted_size(Extent size, int64_t unit, int64_t least_pixels, int64_t most_pixels);

/// How a processor turns pixels into the rows of patches.
struct Patcher {
  /// `filter` and `centre` are the family's. The latter is the mean and the deviation of each
  /// channel.
  Patcher(const TowerFiles& files, int64_t patch_size, Filter usual_filter, float centre);

  Image resize(const Image& image, Extent wanted) const {
    return resized(image, wanted.width, wanted.height, filter);
  }
  /// `[1, patches, 3 * size * size]`. A patch has one channel after the other, unless they are
  /// `interleaved`.
  Tensor operator()(const Image& image, bool is_interleaved = false) const;

  Device device;
  DType dtype;
  int64_t size;
  Filter filter;
  std::array<float, 3> means{};
  std::array<float, 3> deviations{};
};

/// The sizes of a tower's layers, under the keys that most have.
struct TowerSizes {
  /// `usual` has the values for the keys that are missing.
  static TowerSizes read(const TowerFiles& files, TowerSizes usual);

  /// Attention and a feed-forward part, each after a layer norm, with biases throughout.
  std::vector<Layer> layers(bool is_packed = false, const RopeSpec& rope = {}) const;

  int64_t width = 768;
  int64_t inner_width = 3072;
  int64_t layer_count = 12;
  int64_t head_count = 12;
  int64_t patch_size = 16;
  float epsilon = 1e-6F;
  Activation activation = Activation::gelu_tanh;
};

/// i32 `[2, 1, patches]`: each one's row, and then each one's column.
Tensor places_in(Extent grid, const Device& device);
/// Of one axis, for a head of which it turns so many pairs.
std::vector<float> axis_frequencies(int64_t pair_count, double theta);

/// A square table `[side * side, width]` of positions, as `[1, patches, width]` for another grid.
Tensor stretched(const Tensor& table, Extent grid,
                 const std::function<std::vector<FilterTaps>(int64_t, int64_t)>& taps_of);
/// `[squares, side * side, width]`: the patches of each square of the grid.
Tensor in_squares(const Tensor& patches, Extent grid, int64_t side);

/// SigLIP, which two families have.
class PlainTower {
 public:
  PlainTower(TowerFiles& files, const TowerSizes& sizes);

  /// `[1, patches, width]`
  Tensor operator()(const Tensor& patches, Extent grid) const;

 private:
  Linear input_;
  Tensor positions_;
  Stack stack_;
  LayerNorm last_;
};

}  // namespace ingot
