#include "senses/patches.h"

#include <cmath>

#include "core/error.h"
#include "model/composed_pass.h"
#include "model/config_file.h"
#include "model/setting.h"

namespace ingot {
namespace {

constexpr int64_t max_patch_size = 256;

const StoredName position_table{"vision_tower.embeddings.position_embedding.weight",
                                "v.position_embd.weight"};

std::array<float, 3> read_channels(const JsonValue& json, const GgufValue& stored, float fallback) {
  std::vector<float> values = stored.numbers();
  for (const JsonValue& it : json.items()) values.push_back(static_cast<float>(it.number()));
  if (values.empty()) return {fallback, fallback, fallback};
  if (values.size() != 3)
    fail("a picture's mean and deviation need 3 numbers each, not {}", values.size());
  return {values[0], values[1], values[2]};
}

/// `[new size, old size]`
Tensor matrix_of(const std::vector<FilterTaps>& all, int64_t old_size, const Device& device) {
  std::vector<float> values(all.size() * old_size);
  for (size_t i = 0; i < all.size(); ++i)
    std::ranges::copy(all[i].weights, &values[i * old_size + all[i].first]);
  return Tensor::from_floats(device, {std::ssize(all), old_size}, values);
}

std::vector<BlockName> plain_names(const TowerFiles& files, const TowerSizes& sizes) {
  // The first mmproj files had these two the wrong way round.
  const bool is_swapped =
      files.is_gguf() && files.shape_of({"", "v.blk.0.ffn_up.weight"})[0] != sizes.inner_width;
  return {{"attention_norm", {"layer_norm1", "ln1"}},
          {"query", {"self_attn.q_proj", "attn_q"}},
          {"key", {"self_attn.k_proj", "attn_k"}},
          {"value", {"self_attn.v_proj", "attn_v"}},
          {"attention_output", {"self_attn.out_proj", "attn_out"}},
          {"feed_forward_norm", {"layer_norm2", "ln2"}},
          {"up", {"mlp.fc1", is_swapped ? "ffn_down" : "ffn_up"}},
          {"down", {"mlp.fc2", is_swapped ? "ffn_up" : "ffn_down"}}};
}

}  // namespace

Extent fitted_size(Extent size, int64_t unit, int64_t least_pixels, int64_t most_pixels) {
  const auto scaled = [&](double (*round)(double), const auto& change) {
    const auto side = [&](int64_t length) {
      return std::max<int64_t>(std::llround(round(change(static_cast<double>(length)) /
                                                  static_cast<double>(unit))),
                               1) *
             unit;
    };
    return Extent{side(size.width), side(size.height)};
  };
  const Extent nearest = scaled(std::nearbyint, std::identity());
  const auto pixels = static_cast<double>(size.count());
  if (nearest.count() > most_pixels)
    return scaled(std::floor, [&](double it) {
      return it / std::sqrt(pixels / static_cast<double>(most_pixels));
    });
  if (nearest.count() < least_pixels)
    return scaled(std::ceil, [&](double it) {
      return it * std::sqrt(static_cast<double>(least_pixels) / pixels);
    });
  return nearest;
}

Patcher::Patcher(const TowerFiles& files, int64_t patch_size, Filter usual_filter, float centre)
    : device(files.device()), dtype(files.dtype()), size(patch_size), filter(usual_filter) {
  const JsonValue json = files.processor("image_processor");
  for (const char* key : {"do_resize", "do_rescale"}) {
    if (!json[key].boolean_or(true)) json[key].reject_as_unimplemented();
  }
  if (json["do_pan_and_scan"].boolean_or(false)) json["do_pan_and_scan"].reject_as_unimplemented();
  if (std::abs(json["rescale_factor"].number_or(1.0 / 255) * 255 - 1) > 1e-6)
    json["rescale_factor"].reject_as_unimplemented();
  // By Pillow's numbers.
  if (json["resample"].present())
    filter = json["resample"].integer(2, 3) == 2 ? Filter::bilinear : Filter::bicubic;
  deviations.fill(1);
  if (!files.is_gguf() && !json["do_normalize"].boolean_or(centre != 0)) return;
  means = read_channels(json["image_mean"], files.metadata("vision.image_mean"), centre);
  deviations = read_channels(json["image_std"], files.metadata("vision.image_std"), 1 - centre);
}

Tensor Patcher::operator()(const Image& image, bool is_interleaved) const {
  const Extent grid = size_of(image) / size;
  const int64_t area = size * size;
  std::array<std::array<float, 256>, 3> levels{};
  for (int c = 0; c < 3; ++c) {
    for (int byte = 0; byte < 256; ++byte)
      levels[c][byte] = (static_cast<float>(byte) / 255 - means[c]) / deviations[c];
  }
  std::vector<float> values(grid.count() * 3 * area);
  for (int64_t y = 0; y < grid.height * size; ++y) {
    for (int64_t column = 0; column < grid.width; ++column) {
      const uint8_t* pixels = &image.rgb[3 * (y * image.width + column * size)];
      float* patch = &values[(y / size * grid.width + column) * 3 * area];
      for (int64_t x = 0, place = y % size * size; x < size; ++x, ++place) {
        for (int c = 0; c < 3; ++c)
          patch[is_interleaved ? 3 * place + c : c * area + place] = levels[c][pixels[3 * x + c]];
      }
    }
  }
  return cast(Tensor::from_floats(device, {1, grid.count(), 3 * area}, values), dtype);
}

TowerSizes TowerSizes::read(const TowerFiles& files, TowerSizes usual) {
  const JsonValue json = files.config()["vision_config"];
  const auto either = [&](const char* key, const char* other) {
    return json[key].present() ? json[key] : json[other];
  };
  for (const char* key : {"num_channels", "in_channels"}) {
    if (json[key].number_or(3) != 3) json[key].reject_as_unimplemented();
  }
  const TowerSizes sizes{
      files.size(json["hidden_size"], "vision.embedding_length", usual.width),
      files.size(json["intermediate_size"], "vision.feed_forward_length", usual.inner_width),
      files.size(either("num_hidden_layers", "depth"), "vision.block_count", usual.layer_count),
      files.size(either("num_attention_heads", "num_heads"), "vision.attention.head_count",
                 usual.head_count),
      files.size(json["patch_size"], "vision.patch_size", usual.patch_size),
      files.number(either("layer_norm_eps", "rms_norm_eps"), "vision.attention.layer_norm_epsilon",
                   usual.epsilon),
      read_activation(either("hidden_act", "hidden_activation"), usual.activation)};
  if (sizes.layer_count > max_layers || sizes.patch_size > max_patch_size)
    fail("a tower cannot have {} layers and patches of {} pixels", sizes.layer_count,
         sizes.patch_size);
  return sizes;
}

std::vector<Layer> TowerSizes::layers(bool is_packed, const RopeSpec& rope) const {
  if (layer_count > max_layers || width % head_count != 0)
    fail("a tower cannot have {} layers, of a width of {} with {} heads", layer_count, width,
         head_count);
  const int64_t head_size = width / head_count;
  const AttentionSpec attention{.head_count = head_count,
                                .key_head_count = head_count,
                                .head_size = head_size,
                                .scale = 1 / std::sqrt(static_cast<float>(head_size)),
                                .rope = rope,
                                .is_packed = is_packed,
                                .has_input_bias = true,
                                .has_output_bias = true,
                                .sight = Sight::all};
  const DenseSpec dense{
      .inner_width = inner_width, .activation = activation, .is_gated = false, .has_bias = true};
  return std::vector<Layer>(
      layer_count, {{attention, NormSpec{"attention_norm", NormKind::layer, true, epsilon}},
                    {dense, NormSpec{"feed_forward_norm", NormKind::layer, true, epsilon}}});
}

Tensor places_in(Extent grid, const Device& device) {
  std::vector<int32_t> places(2 * grid.count());
  for (int64_t i = 0; i < grid.count(); ++i) {
    places[i] = static_cast<int32_t>(i / grid.width);
    places[grid.count() + i] = static_cast<int32_t>(i % grid.width);
  }
  return Tensor::from_ids(device, {2, 1, grid.count()}, places);
}

std::vector<float> axis_frequencies(int64_t pair_count, double theta) {
  return RopeConfig{.theta = theta}.frequencies(2 * pair_count);
}

Tensor stretched(const Tensor& table, Extent grid,
                 const std::function<std::vector<FilterTaps>(int64_t, int64_t)>& taps_of) {
  const int64_t side = std::llround(std::sqrt(table.size(0)));
  if (side * side != table.size(0)) fail("a tower's {} positions make no square", table.size(0));
  const auto matrix = [&](int64_t size) {
    return matrix_of(taps_of(side, size), side, table.device());
  };
  const Tensor rows = matmul(matrix(grid.height), reshape(table, {side, -1}));
  return reshape(matmul(matrix(grid.width), reshape(rows, {grid.height, side, -1})),
                 {1, grid.count(), -1});
}

Tensor in_squares(const Tensor& patches, Extent grid, int64_t side) {
  const Tensor split = reshape(patches, {grid.height / side, side, grid.width / side, -1});
  return reshape(transpose(split, 1, 2), {(grid / side).count(), side * side, -1});
}

PlainTower::PlainTower(TowerFiles& files, const TowerSizes& sizes)
    : input_(files.module({"vision_tower.embeddings.patch_embedding", "v.patch_embd"}),
             3 * sizes.patch_size * sizes.patch_size, sizes.width),
      positions_(files.take(position_table, {files.shape_of(position_table)[0], sizes.width})),
      stack_(sizes.layers(), sizes.width,
             files.blocks({"vision_tower.encoder.layers", "v.blk"}, plain_names(files, sizes)),
             files.device()),
      last_(files.module({"vision_tower.post_layernorm", "v.post_ln"}), sizes.width,
            {.epsilon = sizes.epsilon}) {}

Tensor PlainTower::operator()(const Tensor& patches, Extent grid) const {
  const Tensor positions = stretched(positions_, grid, [](int64_t old_size, int64_t size) {
    return filter_taps(old_size, size, Filter::bilinear);
  });
  ComposedPass pass({});
  const ResidualStream stream = stack_(cast(input_(patches) + positions, patches.dtype()), pass);
  return last_(stream.base, stream.branch).normalised;
}

}  // namespace ingot
