#include "families/shared/tables.h"

namespace ingot {
namespace {

/// The stated width is that of a feed-forward part without a gate, unless adjusting is off.
int64_t read_inner_width(const JsonValue& json) {
  const JsonValue stated =
      json[json["block_ff_dim"].present() ? "block_ff_dim" : "intermediate_size"];
  const int64_t width = stated.integer(1, max_config_size);
  if (!json["block_auto_adjust_ff_dim"].boolean_or(true)) return width;

  const int64_t gated_width = 2 * width / 3;
  const double scaled =
      static_cast<double>(gated_width) * read_positive(json["block_ffn_dim_multiplier"], 1);
  if (scaled < 1 || scaled > max_config_size) stated.reject("which adjusts to no usable width");
  const JsonValue rounding = json["block_multiple_of"];
  const int64_t multiple = rounding.present() ? rounding.integer(1, max_config_size) : 256;
  return (static_cast<int64_t>(scaled) + multiple - 1) / multiple * multiple;
}

Setting inner_width_setting() {
  Setting setting =
      size_setting(&ModelConfig::feed_forward_width, {"intermediate_size", "feed_forward_length"});
  setting.read_json = [](const JsonValue& json, ModelConfig& config) {
    config.feed_forward_width = read_inner_width(json);
  };
  setting.write_json = [write = setting.write_json](const ModelConfig& config,
                                                    const JsonWriter& json) {
    write(config, json);
    json.set_boolean("block_auto_adjust_ff_dim", false);
  };
  return setting;
}

}  // namespace

Family lfm2_family() {
  return {
      .names = {"lfm2", "lfm2", "Lfm2ForCausalLM"},
      .defaults = short_convolution_defaults(),
      .settings = short_convolution_settings() + Settings{inner_width_setting()},
      .tensors = short_convolution_tensors(),
      .whole = Family::Whole{"lfm2_vl",
                             {"model.language_model.", "language_model.model.", "language_model."},
                             "model.language_model."},
      .unused_prefixes = {"vision_tower.", "multi_modal_projector."},
      .towers = {.pictures = PictureTower::tiled, .projector = "lfm2"}};
}

}  // namespace ingot
