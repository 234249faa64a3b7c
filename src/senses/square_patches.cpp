// Gemma 3's tower squeezes every picture into one square, and averages its patches down to a fixed
// number of rows.

#include <cmath>

#include "core/error.h"
#include "senses/patches.h"

namespace ingot {
namespace {

class SquarePatches final : public Eye {
 public:
  SquarePatches(const TowerContext& context, TowerFiles& files, const TowerSizes& sizes)
      : patcher_(files, sizes.patch_size, Filter::bilinear, 0.5F),
        length_(
            files.size(files.config()["vision_config"]["image_size"], "vision.image_size", 224)),
        epsilon_(sizes.epsilon),
        tower_(files, sizes),
        // A folder stores it less 1.
        norm_(
            files.take({"multi_modal_projector.mm_soft_emb_norm.weight", "mm.soft_emb_norm.weight"},
                       {sizes.width}) +
            (files.is_gguf() ? 0 : 1)),
        projection_(files.take(
            {"multi_modal_projector.mm_input_projection_weight", "mm.input_projection.weight"},
            {sizes.width, context.text_width}, files.dtype())) {
    const int64_t patch_count = length_ / sizes.patch_size;
    side_ = files.is_gguf() ? files.size({}, "vision.projector.scale_factor", 4)
                            : patch_count / std::llround(std::sqrt(files.size(
                                                files.config()["mm_tokens_per_image"], "", 256)));
    if (side_ == 0 || patch_count % side_ != 0 || length_ * length_ > Image::max_pixels)
      fail("a tower cannot pool {} patches a side by {}", patch_count, side_);

    // Some GGUF files end their vocabulary just before this token.
    const char* placeholder =
        context.tokenizer.find("<image_soft_token>") ? "<image_soft_token>" : "<pad>";
    percept_ = context.marked("<start_of_image>", placeholder);
    percept_.grid_width = patch_count / side_;
    percept_.row_count = percept_.grid_width * percept_.grid_width;
    percept_.text =
        "\n\n<start_of_image>" + repeated(placeholder, percept_.row_count) + "<end_of_image>\n\n";
  }

  Glance look(const Image& image) const override {
    return {percept_, {patcher_.resize(image, {length_, length_})}};
  }

  Tensor rows_of(const Image& tile) const override {
    const Extent grid = size_of(tile) / patcher_.size;
    const Tensor pooled = mean(in_squares(tower_(patcher_(tile), grid), grid, side_), 1);
    return matmul(rms_norm(pooled, norm_, epsilon_), projection_);
  }

 private:
  Percept percept_;
  Patcher patcher_;
  int64_t length_;
  int64_t side_ = 0;
  float epsilon_;
  PlainTower tower_;
  Tensor norm_;
  Tensor projection_;
};

}  // namespace

std::unique_ptr<Eye> square_patches(const TowerContext& context) {
  return std::make_unique<SquarePatches>(context, context.files,
                                         TowerSizes::read(context.files, {}));
}

}  // namespace ingot
