// Qwen's tower takes a picture at about its own size, and merges each square of patches into a row.
// Some of its layers may give rows too, which are added after the text's first layers.

#include <map>

#include "model/composed_pass.h"
#include "model/setting.h"
#include "senses/patches.h"

namespace ingot {
namespace {

constexpr const char* placeholder = "<|image_pad|>";

/// Bilinear, with the first and the last place of both sizes on each other.
std::vector<FilterTaps> taps_by_corners(int64_t old_size, int64_t size) {
  std::vector<FilterTaps> all;
  for (int64_t i = 0; i < size; ++i) {
    const double place = static_cast<double>(i * (old_size - 1)) /
                         static_cast<double>(std::max<int64_t>(size - 1, 1));
    const auto first = static_cast<int64_t>(place);
    const double share = place - static_cast<double>(first);
    all.push_back({first, first + 1 < old_size ? std::vector{1 - share, share} : std::vector{1.0}});
  }
  return all;
}

struct Merger {
  Tensor operator()(const Tensor& squares) const {
    const Shape joined{squares.size(0), -1};
    return down(up(norms_patches ? reshape(norm(squares), joined) : norm(reshape(squares, joined)),
                   Activation::gelu));
  }

  bool norms_patches = false;
  LayerNorm norm;
  Linear up;
  Linear down;
};

class MergedPatches final : public Eye {
 public:
  MergedPatches(const TowerContext& context, TowerFiles& files, const TowerSizes& sizes)
      : marks_(context.marked(placeholder, placeholder)),
        patcher_(files, sizes.patch_size, Filter::bicubic, 0.5F),
        side_(files.size(files.config()["vision_config"]["spatial_merge_size"],
                         "vision.spatial_merge_size", 2)),
        input_weight_(take_input_weight(files, sizes)),
        input_bias_(
            files.take({"visual.patch_embed.proj.bias", "v.patch_embd.bias"}, {sizes.width})),
        stack_(sizes.layers(true, rope_of(files, sizes)), sizes.width,
               files.blocks({"visual.blocks", "v.blk"},
                            {{"attention_norm", {"norm1", "ln1"}},
                             {"query_key_value", {"attn.qkv", "attn_qkv"}},
                             {"attention_output", {"attn.proj", "attn_out"}},
                             {"feed_forward_norm", {"norm2", "ln2"}},
                             {"up", {"mlp.linear_fc1", "ffn_up"}},
                             {"down", {"mlp.linear_fc2", "ffn_down"}}}),
               files.device()) {
    marks_.opening = "<|vision_start|>";
    marks_.closing = "<|vision_end|>";
    const StoredName table{"visual.pos_embed.weight", "v.position_embd.weight"};
    positions_ = files.take(table, {files.shape_of(table)[0], sizes.width});
    add_mergers(context, sizes);
    read_limits(context);
  }

  Glance look(const Image& image) const override {
    const int64_t unit = patcher_.size * side_;
    const Extent size = fitted_size(size_of(image), unit, least_pixels_, most_pixels_);
    Percept percept = marks_;
    percept.row_count = (size / unit).count();
    percept.grid_width = size.width / unit;
    percept.depth = std::ssize(mergers_);
    percept.text = repeated(placeholder, percept.row_count);
    return {percept, {patcher_.resize(image, size)}};
  }

  Tensor rows_of(const Image& tile) const override {
    const Extent grid = size_of(tile) / patcher_.size;
    const Tensor x = linear(patcher_(tile), input_weight_, input_bias_);
    ComposedPass pass({.traits = {.axes = places_in(grid, x.device())}});
    ResidualStream stream{cast(x + stretched(positions_, grid, taps_by_corners), x.dtype())};
    std::vector<Tensor> parts(1);
    for (size_t layer = 0; layer < stack_.layer_count(); ++layer) {
      stream = stack_.run_layer(layer, std::move(stream), pass);
      if (mergers_.contains(layer))
        parts.push_back(mergers_.at(layer)(in_squares(stream.sum(), grid, side_)));
    }
    parts[0] = mergers_.at(stack_.layer_count())(in_squares(stream.sum(), grid, side_));
    return concatenate(parts, 1);
  }

 private:
  static RopeSpec rope_of(const TowerFiles& files, const TowerSizes& sizes) {
    const double theta =
        read_positive(files.config()["vision_config"]["rope_parameters"]["rope_theta"], 10000);
    RopeSpec rope;
    for (const int axis : {0, 1}) {
      for (const float frequency : axis_frequencies(sizes.width / sizes.head_count / 4, theta)) {
        rope.frequencies.push_back(frequency);
        rope.axes.push_back(axis);
      }
    }
    return rope;
  }

  /// It is made for frames of a film, and a picture stands for each of them.
  static Tensor take_input_weight(TowerFiles& files, const TowerSizes& sizes) {
    const int64_t area = sizes.patch_size * sizes.patch_size;
    const Shape shape{sizes.width, 3 * area};
    const StoredName name{"visual.patch_embed.proj.weight", "v.patch_embd.weight"};
    if (files.is_gguf())
      return cast(files.take(name, shape) + files.take(name / "1", shape), files.dtype());
    const int64_t frames =
        files.size(files.config()["vision_config"]["temporal_patch_size"], "", 2);
    return cast(reshape(sum(files.take(name, {sizes.width, 3, frames, area}), 2), shape),
                files.dtype());
  }

  void add_mergers(const TowerContext& context, const TowerSizes& sizes) {
    TowerFiles& files = context.files;
    const int64_t width = sizes.width * side_ * side_;
    const auto add = [&](int64_t layer, const StoredName& norm, const StoredName& up,
                         const StoredName& down) {
      const bool is_last = layer == sizes.layer_count;
      mergers_.emplace(layer, Merger{is_last,
                                     LayerNorm(files.module(norm), is_last ? sizes.width : width,
                                               {.epsilon = sizes.epsilon}),
                                     Linear(files.module(up), width, width),
                                     Linear(files.module(down), width, context.text_width)});
    };
    add(sizes.layer_count, {"visual.merger.norm", "v.post_ln"},
        {"visual.merger.linear_fc1", "mm.0"}, {"visual.merger.linear_fc2", "mm.2"});
    // A folder counts these mergers, and an mmproj file names their layers.
    const std::vector<JsonValue> listed =
        files.config()["vision_config"]["deepstack_visual_indexes"].items();
    for (int64_t i = 0; i < (files.is_gguf() ? sizes.layer_count : std::ssize(listed)); ++i) {
      const StoredName name =
          StoredName{"visual.deepstack_merger_list", "v.deepstack"} / std::to_string(i);
      if (files.is_gguf() && !files.has(name / "norm.weight")) continue;
      add(files.is_gguf() ? i : listed[i].integer(0, sizes.layer_count - 1), name / "norm",
          name / StoredName{"linear_fc1", "fc1"}, name / StoredName{"linear_fc2", "fc2"});
    }
  }

  void read_limits(const TowerContext& context) {
    const JsonValue json = context.files.processor("image_processor");
    const auto read = [&](const char* key, const char* older_key, const char* gguf_key,
                          int64_t usual) {
      return context.files.size(json[older_key].present() ? json[older_key] : json["size"][key],
                                gguf_key, usual);
    };
    most_pixels_ = read("longest_edge", "max_pixels", "vision.image_max_pixels", 1 << 24);
    const int64_t unit = patcher_.size * side_;
    if (context.max_picture_rows > 0)
      most_pixels_ = std::min(most_pixels_, context.max_picture_rows * unit * unit);
    least_pixels_ = std::min(
        most_pixels_, read("shortest_edge", "min_pixels", "vision.image_min_pixels", 1 << 16));
  }

  Percept marks_;
  Patcher patcher_;
  int64_t side_;
  int64_t least_pixels_ = 0;
  int64_t most_pixels_ = 0;
  Tensor input_weight_;
  Tensor input_bias_;
  Tensor positions_;
  Stack stack_;
  std::map<size_t, Merger> mergers_;  // By the layer that they follow; the main one by the count.
};

}  // namespace

std::unique_ptr<Eye> merged_patches(const TowerContext& context) {
  const TowerSizes usual{.width = 1152, .inner_width = 4304, .layer_count = 27, .head_count = 16};
  return std::make_unique<MergedPatches>(context, context.files,
                                         TowerSizes::read(context.files, usual));
}

}  // namespace ingot
