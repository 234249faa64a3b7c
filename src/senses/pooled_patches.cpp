// Gemma 4's tower scales every picture to a budget of patches, and averages squares of them.

#include <cmath>

#include "core/error.h"
#include "core/view.h"
#include "model/composed_pass.h"
#include "model/setting.h"
#include "senses/modules.h"
#include "senses/patches.h"

namespace ingot {
namespace {

constexpr const char* placeholder = "<|image|>";

struct HeadSizes {
  int64_t size = 0;
  int64_t query_width = 0;
  int64_t key_width = 0;
};

class Block {
 public:
  Block(TowerFiles& files, const StoredName& name, const TowerSizes& sizes, const HeadSizes& heads)
      : head_size_(heads.size),
        activation_(sizes.activation),
        before_attention_(files.module(name / StoredName{"input_layernorm", "ln1"}), sizes.width,
                          sizes.epsilon),
        query_(files, name / StoredName{"self_attn.q_proj", "attn_q"}, sizes.width,
               heads.query_width),
        key_(files, name / StoredName{"self_attn.k_proj", "attn_k"}, sizes.width, heads.key_width),
        value_(files, name / StoredName{"self_attn.v_proj", "attn_v"}, sizes.width,
               heads.key_width),
        query_norm_(files.module(name / StoredName{"self_attn.q_norm", "attn_q_norm"}), heads.size,
                    sizes.epsilon),
        key_norm_(files.module(name / StoredName{"self_attn.k_norm", "attn_k_norm"}), heads.size,
                  sizes.epsilon),
        output_(files, name / StoredName{"self_attn.o_proj", "attn_out"}, heads.query_width,
                sizes.width),
        after_attention_(
            files.module(name / StoredName{"post_attention_layernorm", "attn_post_norm"}),
            sizes.width, sizes.epsilon),
        before_dense_(files.module(name / StoredName{"pre_feedforward_layernorm", "ln2"}),
                      sizes.width, sizes.epsilon),
        gate_(files, name / StoredName{"mlp.gate_proj", "ffn_gate"}, sizes.width,
              sizes.inner_width),
        up_(files, name / StoredName{"mlp.up_proj", "ffn_up"}, sizes.width, sizes.inner_width),
        down_(files, name / StoredName{"mlp.down_proj", "ffn_down"}, sizes.inner_width,
              sizes.width),
        after_dense_(files.module(name / StoredName{"post_feedforward_layernorm", "ffn_post_norm"}),
                     sizes.width, sizes.epsilon) {}

  /// `turn` gives queries and keys their places.
  Tensor operator()(const Tensor& stream, const std::function<Tensor(const Tensor&)>& turn) const {
    const auto split = [&](const Tensor& rows) {
      return reshape(rows, {1, rows.size(1), -1, head_size_});
    };
    const Tensor x = before_attention_(stream);
    const AttentionHeads heads{turn(split(query_norm_(query_(x)))), turn(split(key_norm_(key_(x)))),
                               split(bare_norm(value_(x), head_size_, key_norm_.epsilon()))};
    const Tensor mixed =
        reshape(attention_of_any_size(heads, {}, {.scale = 1}), {1, x.size(1), -1});
    const auto [sum, y] = before_dense_(stream, after_attention_(output_(mixed)));
    return sum + after_dense_(down_(activate(activation_, gate_(y)) * up_(y)));
  }

 private:
  int64_t head_size_;
  Activation activation_;
  RmsNorm before_attention_;
  BoundedLinear query_;
  BoundedLinear key_;
  BoundedLinear value_;
  RmsNorm query_norm_;
  RmsNorm key_norm_;
  BoundedLinear output_;
  RmsNorm after_attention_;
  RmsNorm before_dense_;
  BoundedLinear gate_;
  BoundedLinear up_;
  BoundedLinear down_;
  RmsNorm after_dense_;
};

class PooledPatches final : public Eye {
 public:
  PooledPatches(const TowerContext& context, TowerFiles& files, const TowerSizes& sizes)
      : marks_(context.marked(placeholder, placeholder)),
        patcher_(files, sizes.patch_size, Filter::bicubic, 0),
        is_interleaved_(!files.is_gguf()),
        side_(files.size(files.config()["vision_config"]["pooling_kernel_size"],
                         "vision.projector.scale_factor", 3)),
        most_rows_(files.size(files.processor("image_processor")["max_soft_tokens"], "", 280)),
        epsilon_(sizes.epsilon),
        input_(files.module({"vision_tower.patch_embedder.input_proj", "v.patch_embd"}),
               3 * sizes.patch_size * sizes.patch_size, sizes.width, {.bias = false}),
        output_(files.module({"embed_vision.embedding_projection", "mm.input_projection"}),
                sizes.width, context.text_width, {.bias = false}) {
    if (const JsonValue padding = files.config()["text_config"]["pad_token_id"];
        padding.number_or(0) != 0)
      padding.reject_as_unimplemented();
    if (context.max_picture_rows > 0) most_rows_ = std::min(most_rows_, context.max_picture_rows);
    // It takes pixels from -1 to 1.
    for (int c = 0; c < 3; ++c) patcher_.means[c] += patcher_.deviations[c] /= 2;
    const StoredName table{"vision_tower.patch_embedder.position_embedding_table",
                           "v.position_embd.weight"};
    const int64_t count = element_count(files.shape_of(table)) / (2 * sizes.width);
    if (most_rows_ * side_ > count)
      fail("a tower with {} positions cannot take {} rows", count, most_rows_);
    positions_ = files.take(table, {2, count, sizes.width}, files.dtype());
    if (const StoredName bias{"vision_tower.std_bias", "v.std_bias"}; files.has(bias)) {
      shift_ = files.take(bias, {sizes.width});
      scale_ = files.take({"vision_tower.std_scale", "v.std_scale"}, {sizes.width});
    }
    add_blocks(files, sizes);
  }

  Glance look(const Image& image) const override {
    const int64_t unit = patcher_.size * side_;
    const double factor = std::sqrt(static_cast<double>(most_rows_ * unit * unit) /
                                    static_cast<double>(size_of(image).count()));
    const auto rows_along = [&](int64_t length) {
      return static_cast<int64_t>(factor * static_cast<double>(length) / static_cast<double>(unit));
    };
    Extent rows{rows_along(image.width), rows_along(image.height)};
    if (rows.height == 0)
      rows = {std::clamp<int64_t>(image.width / image.height, 1, most_rows_), 1};
    if (rows.width == 0) rows = {1, std::clamp<int64_t>(image.height / image.width, 1, most_rows_)};
    Percept percept = marks_;
    percept.row_count = rows.count();
    percept.grid_width = rows.width;
    percept.text = "<|image>" + repeated(placeholder, rows.count()) + "<image|>";
    return {percept, {patcher_.resize(image, {rows.width * unit, rows.height * unit})}};
  }

  Tensor rows_of(const Image& tile) const override {
    const Extent grid = size_of(tile) / patcher_.size;
    const View places = places_in(grid, patcher_.device).view();
    const std::array axes{Tensor(places.select(0, 1)), Tensor(places.select(0, 0))};
    Tensor x = input_(patcher_(tile, is_interleaved_));
    for (const int axis : {0, 1})
      x = x + embedding(Tensor(positions_.view().select(0, axis)), axes[axis]);
    // Each axis turns one half of a head.
    const auto turn = [&](const Tensor& heads) {
      const int64_t half = heads.size(3) / 2;
      return concatenate({rope(slice(heads, 3, 0, half), axes[0], frequencies_),
                          rope(slice(heads, 3, half, 2 * half), axes[1], frequencies_)},
                         3);
    };
    for (const Block& block : blocks_) x = block(x, turn);
    const int64_t width = x.size(2);
    Tensor pooled = mean(in_squares(cast(x, DType::f32), grid, side_), 1) *
                    std::sqrt(static_cast<float>(width));
    if (shift_.defined()) pooled = (pooled - shift_) * scale_;
    return output_(cast(bare_norm(pooled, width, epsilon_), x.dtype()));
  }

 private:
  void add_blocks(TowerFiles& files, const TowerSizes& sizes) {
    const StoredName prefix{"vision_tower.encoder.layers", "v.blk"};
    const auto length_of = [&](const StoredName& name) {
      return files.shape_of(prefix / "0" / name / "weight")[0];
    };
    const int64_t size = length_of({"self_attn.q_norm", "attn_q_norm"});
    const HeadSizes heads{size, size * sizes.head_count, length_of({"self_attn.k_proj", "attn_k"})};
    for (int64_t i = 0; i < sizes.layer_count; ++i)
      blocks_.emplace_back(files, prefix / std::to_string(i), sizes, heads);
    const double theta =
        read_positive(files.config()["vision_config"]["rope_parameters"]["rope_theta"], 100);
    frequencies_ =
        Tensor::from_floats(files.device(), {size / 4}, axis_frequencies(size / 4, theta));
  }

  Percept marks_;
  Patcher patcher_;
  bool is_interleaved_;
  int64_t side_;
  int64_t most_rows_;
  float epsilon_;
  Linear input_;
  Tensor positions_;  // By column, and by row.
  Tensor frequencies_;
  std::vector<Block> blocks_;
  Tensor shift_;
  Tensor scale_;
  Linear output_;
};

}  // namespace

std::unique_ptr<Eye> pooled_patches(const TowerContext& context) {
  return std::make_unique<PooledPatches>(context, context.files,
                                         TowerSizes::read(context.files, {.layer_count = 16}));
}

}  // namespace ingot
