// LFM2-VL's tower takes a small picture whole, and a large one as tiles with a thumbnail.

#include <cmath>

#include "core/error.h"
#include "model/config_file.h"
#include "model/setting.h"
#include "senses/patches.h"

namespace ingot {
namespace {

constexpr const char* placeholder = "<image>";
constexpr int64_t max_tiles = 100;

struct Tiling {
  Tiling(const TowerFiles& files, int64_t pixel_unit) : unit(pixel_unit) {
    const JsonValue json = files.processor("image_processor");
    tile_size = files.size(json["tile_size"], "", 512);
    least_tiles = files.size(json["min_tiles"], "vision.preproc_min_tiles", 2);
    most_tiles = files.size(json["max_tiles"], "vision.preproc_max_tiles", 10);
    if (!json["do_image_splitting"].boolean_or(true)) least_tiles = most_tiles = 1;
    least_pixels = files.size(json["min_image_tokens"], "", 64) * unit * unit;
    most_pixels = files.size(json["max_image_tokens"], "", 256) * unit * unit;
    tolerance = read_positive(json["max_pixels_tolerance"], 2);
    has_thumbnail = json["use_thumbnail"].boolean_or(true);
    if (most_tiles > max_tiles || tile_size % unit != 0 ||
        std::max({most_tiles * tile_size * tile_size, least_pixels, most_pixels}) >
            Image::max_pixels)
      fail("a picture cannot have {} tiles of {} pixels a side", most_tiles, tile_size);
  }

  /// The one whose proportions are nearest. Of equals, the largest that the picture half fills.
  Extent grid_for(Extent size) const {
    const auto rounded = [&](int64_t length) {
      return std::max(std::nearbyint(static_cast<double>(length) / static_cast<double>(unit)),
                      0.5) *
             static_cast<double>(unit);
    };
    Extent best{1, 1};
    if (rounded(size.width) * rounded(size.height) <= static_cast<double>(most_pixels) * tolerance)
      return best;
    const auto ratio = [](Extent it) {
      return static_cast<double>(it.width) / static_cast<double>(it.height);
    };
    double least_gap = INFINITY;
    for (int64_t count = least_tiles; count <= most_tiles; ++count) {
      for (int64_t width = 1; width <= count; ++width) {
        const Extent grid{width, count / width};
        const double gap = std::abs(ratio(size) - ratio(grid));
        const bool fills = 2 * size.count() > count * tile_size * tile_size;
        if (grid.count() != count || gap > least_gap || (gap == least_gap && !fills)) continue;
        best = grid;
        least_gap = gap;
      }
    }
    return best;
  }

  int64_t unit;  ///< The pixels along a row's square.
  int64_t tile_size = 0;
  int64_t least_tiles = 0;
  int64_t most_tiles = 0;
  int64_t least_pixels = 0;
  int64_t most_pixels = 0;
  double tolerance = 0;
  bool has_thumbnail = true;
};

class TiledPatches final : public Eye {
 public:
  TiledPatches(const TowerContext& context, TowerFiles& files, const TowerSizes& sizes)
      : marks_(context.marked(placeholder, placeholder)),
        patcher_(files, sizes.patch_size, Filter::bilinear, 0.5F),
        is_interleaved_(!files.is_gguf()),
        side_(files.size(files.config()["downsample_factor"], "vision.projector.scale_factor", 2)),
        tiling_(files, side_ * sizes.patch_size),
        tower_(files, sizes),
        activation_(read_activation(files.config()["projector_hidden_act"], Activation::gelu)),
        up_(projection(files, "1", sizes.width * side_ * side_, 0)),
        down_(projection(files, "2", up_.weight().size(0), context.text_width)) {
    const StoredName norm{"multi_modal_projector.layer_norm", "mm.input_norm"};
    if (files.has(norm / "weight")) norm_.emplace(files.module(norm), up_.weight().size(1));
  }

  Glance look(const Image& image) const override {
    Glance glance{marks_};
    Percept& percept = glance.percept;
    percept.text = "<|image_start|>";
    const auto add = [&](const std::string& mark, Image tile) {
      const Extent rows = size_of(tile) / tiling_.unit;
      percept.text += mark + repeated(placeholder, rows.count());
      percept.row_count += rows.count();
      percept.grid_width = rows.width;
      glance.tiles.push_back(std::move(tile));
    };
    const Extent grid = tiling_.grid_for(size_of(image));
    const bool is_tiled = grid.count() > 1;
    if (is_tiled) {
      const int64_t length = tiling_.tile_size;
      const Image whole = patcher_.resize(image, {grid.width * length, grid.height * length});
      for (int64_t y = 0; y < grid.height; ++y) {
        for (int64_t x = 0; x < grid.width; ++x)
          add(fmt::format("<|img_row_{}_col_{}|>", y + 1, x + 1),
              cropped(whole, x * length, y * length, length, length));
      }
    }
    if (!is_tiled || tiling_.has_thumbnail) {
      add(is_tiled ? "<|img_thumbnail|>" : "",
          patcher_.resize(image, fitted_size(size_of(image), tiling_.unit, tiling_.least_pixels,
                                             tiling_.most_pixels)));
    }
    percept.text += "<|image_end|>";
    return glance;
  }

  Tensor rows_of(const Image& tile) const override {
    const Extent grid = size_of(tile) / patcher_.size;
    const Tensor squares = in_squares(tower_(patcher_(tile, is_interleaved_), grid), grid, side_);
    const Tensor x = reshape(squares, {squares.size(0), -1});
    return down_(up_(norm_ ? (*norm_)(x) : x, activation_));
  }

 private:
  /// With 0 for `outputs`, it has as many as the file says.
  static Linear projection(TowerFiles& files, const std::string& number, int64_t inputs,
                           int64_t outputs) {
    const StoredName name{"multi_modal_projector.linear_" + number, "mm." + number};
    return {files.module(name),
            inputs,
            outputs > 0 ? outputs : files.shape_of(name / "weight")[0],
            {.bias = files.has(name / "bias")}};
  }

  Percept marks_;
  Patcher patcher_;
  bool is_interleaved_;
  int64_t side_;
  Tiling tiling_;
  PlainTower tower_;
  Activation activation_;
  std::optional<LayerNorm> norm_;
  Linear up_;
  Linear down_;
};

}  // namespace

std::unique_ptr<Eye> tiled_patches(const TowerContext& context) {
  return std::make_unique<TiledPatches>(context, context.files,
                                        TowerSizes::read(context.files, {}));
}

}  // namespace ingot
