// Gemma 4's tower for sounds. Two convolutions make a row of each 40 ms, and each layer has
// attention to the last few rows and a convolution, between two feed-forward parts.

#include <cmath>
#include <numbers>

#include "core/error.h"
#include "media/mel.h"
#include "model/setting.h"
#include "ops/convolution/convolution.h"
#include "ops/pointwise/pointwise.h"
#include "ops/shared/launch.h"
#include "senses/modules.h"
#include "senses/towers.h"

namespace ingot {
namespace {

constexpr const char* placeholder = "<|audio|>";
constexpr MelSpec mel_spec{.frame_length = 320, .transform_length = 512, .band_count = 128};
constexpr float mel_floor = 1e-3F;
constexpr float epsilon = 1e-6F;
constexpr int64_t window = 12;  // The rows that a query sees.
constexpr float score_cap = 50;
constexpr float feed_forward_share = 0.5F;

/// Each may be absent, or have the value that is implemented.
void require_usual(const JsonValue& json,
                   std::initializer_list<std::pair<const char*, double>> settings) {
  for (const auto& [key, value] : settings) {
    if (std::abs(json[key].number_or(value) - value) > 1e-6 * value)
      json[key].reject_as_unimplemented();
  }
}

void check_settings(const TowerFiles& files) {
  const JsonValue tower = files.config()["audio_config"];
  require_usual(tower, {{"attention_chunk_size", window},
                        {"attention_context_left", window + 1},
                        {"attention_context_right", 0},
                        {"attention_logit_cap", score_cap},
                        {"residual_weight", feed_forward_share},
                        {"rms_norm_eps", epsilon},
                        {"gradient_clipping", 1e10}});
  if (tower["hidden_act"].text_or("silu") != "silu") tower["hidden_act"].reject_as_unimplemented();
  const JsonValue features = files.processor("feature_extractor");
  require_usual(features, {{"feature_size", mel_spec.band_count},
                           {"frame_length", mel_spec.frame_length},
                           {"hop_length", mel_spec.hop_length},
                           {"fft_length", mel_spec.transform_length},
                           {"sampling_rate", Sound::sample_rate},
                           {"min_frequency", 0},
                           {"max_frequency", 8000},
                           {"preemphasis", 0},
                           {"input_scale_factor", 1},
                           {"mel_floor", mel_floor}});
  for (const char* key : {"per_bin_mean", "per_bin_stddev"}) {
    if (features[key].present()) features[key].reject_as_unimplemented();
  }
}

/// The first has half a frame of zeros before the sound, and each needs one more sample after it.
int64_t frame_count_of(const Sound& sound) {
  const int64_t spare = std::ssize(sound.samples) - mel_spec.frame_length / 2 - 1;
  if (spare < 0) fail("the sound has only {} samples", sound.samples.size());
  return spare / mel_spec.hop_length + 1;
}

class FeedForward {
 public:
  FeedForward(TowerFiles& files, const StoredName& block, bool is_second, int64_t width)
      : before_(files.module(name_of(block, is_second, "pre_layer_norm", "ffn_norm")), width),
        up_(files, name_of(block, is_second, "ffw_layer_1", "ffn_up"), width, 4 * width),
        down_(files, name_of(block, is_second, "ffw_layer_2", "ffn_down"), 4 * width, width),
        after_(files.module(name_of(block, is_second, "post_layer_norm", "ffn_post_norm")), width) {
  }

  Tensor operator()(const Tensor& x) const {
    return x + after_(down_(silu(up_(before_(x))))) * feed_forward_share;
  }

 private:
  static StoredName name_of(const StoredName& block, bool is_second, const std::string& folder,
                            const std::string& gguf) {
    return block / StoredName{(is_second ? "feed_forward2." : "feed_forward1.") + folder,
                              gguf + (is_second ? "_1" : "")};
  }

  RmsNorm before_;
  BoundedLinear up_;
  BoundedLinear down_;
  RmsNorm after_;
};

class NearAttention {
 public:
  NearAttention(TowerFiles& files, const StoredName& block, int64_t width, int64_t head_count)
      : before_(files.module(block / StoredName{"norm_pre_attn", "attn_pre_norm"}), width),
        query_(files, block / StoredName{"self_attn.q_proj", "attn_q"}, width, width),
        key_(files, block / StoredName{"self_attn.k_proj", "attn_k"}, width, width),
        value_(files, block / StoredName{"self_attn.v_proj", "attn_v"}, width, width),
        output_(files, block / StoredName{"self_attn.post", "attn_out"}, width, width),
        after_(files.module(block / StoredName{"norm_post_attn", "attn_post_norm"}), width) {
    const int64_t size = width / head_count;
    const Tensor gains =
        files.take(block / StoredName{"self_attn.per_dim_scale", "per_dim_scale.weight"}, {size});
    query_gains_ = (files.is_gguf() ? gains : pointwise(Function::softplus, gains)) *
                   (std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(size)));
    const Tensor weight =
        files.take(block / StoredName{"self_attn.relative_k_proj.weight", "attn_k_rel.weight"},
                   {width, width});
    distance_keys_ = reshape(
        linear(Tensor::from_floats(files.device(), {window, width}, sinusoids(width)), weight),
        {window, head_count, size});
  }

  /// `picks` is `[time, window]`: the row at each distance. `mask` hides those before the first.
  Tensor operator()(const Tensor& stream, const Tensor& picks, const Tensor& mask) const {
    const Tensor x = before_(stream);
    const auto heads_of = [&](const Tensor& rows) {
      return reshape(cast(rows, DType::f32),
                     {x.size(0), -1, distance_keys_.size(1), distance_keys_.size(2)});
    };
    const float key_gain = std::log2(1 + std::numbers::e_v<float>);
    const Tensor keys = heads_of(embedding(key_(x), picks)) * key_gain + distance_keys_;
    const Tensor scores = transpose(sum(heads_of(query_(x)) * query_gains_ * keys, 3));
    const Tensor weights = softmax(pointwise(Function::tangent, scores / score_cap),
                                   {.scale = score_cap, .mask = mask});
    const Tensor mixed = sum(reshape(transpose(weights), {x.size(0), window, -1, 1}) *
                                 heads_of(embedding(value_(x), picks)),
                             1);
    return stream + after_(output_(cast(reshape(mixed, x.shape()), x.dtype())));
  }

 private:
  /// For each distance, its sines and then its cosines.
  static std::vector<float> sinusoids(int64_t width) {
    const int64_t half = width / 2;
    std::vector<float> values(window * width);
    for (int64_t distance = 0; distance < window; ++distance) {
      for (int64_t i = 0; i < half; ++i) {
        const double angle =
            static_cast<double>(distance) *
            std::pow(1e-4,
                     static_cast<double>(i) / static_cast<double>(std::max<int64_t>(half - 1, 1)));
        values[distance * width + i] = static_cast<float>(std::sin(angle));
        values[distance * width + half + i] = static_cast<float>(std::cos(angle));
      }
    }
    return values;
  }

  RmsNorm before_;
  BoundedLinear query_;
  BoundedLinear key_;
  BoundedLinear value_;
  BoundedLinear output_;
  RmsNorm after_;
  Tensor query_gains_;
  Tensor distance_keys_;
};

class LightConvolution {
 public:
  LightConvolution(TowerFiles& files, const StoredName& block, int64_t width)
      : before_(files.module(block / StoredName{"lconv1d.pre_layer_norm", "conv_norm"}), width),
        input_(files, block / StoredName{"lconv1d.linear_start", "conv_pw1"}, width, 2 * width),
        norm_(files.module(block / StoredName{"lconv1d.conv_norm", "norm_conv"}), width),
        output_(files, block / StoredName{"lconv1d.linear_end", "conv_pw2"}, width, width) {
    const StoredName name = block / StoredName{"lconv1d.depthwise_conv1d.weight", "conv_dw.weight"};
    taps_ = files.take(name, {width, 1, files.shape_of(name).back()});
  }

  Tensor operator()(const Tensor& x) const {
    const int64_t width = x.size(1);
    const Tensor both = input_(before_(x));
    const Tensor gated =
        slice(both, 1, 0, width) * pointwise(Function::sigmoid, slice(both, 1, width, 2 * width));
    return x + output_(silu(norm_(
                   reshape(causal_convolution(reshape(gated, {1, -1, width}), taps_), x.shape()))));
  }

 private:
  RmsNorm before_;
  BoundedLinear input_;
  Tensor taps_;
  RmsNorm norm_;
  BoundedLinear output_;
};

class Conformer final : public Ear {
 public:
  Conformer(const TowerContext& context, TowerFiles& files)
      : marks_(context.marked(placeholder, placeholder)), mel_(mel_spec, files.device()) {
    const JsonValue json = files.config()["audio_config"];
    const int64_t width = files.size(json["hidden_size"], "audio.embedding_length", 1024);
    int64_t channels = 1;
    for (const std::string number : {"0", "1"}) {
      const std::string stem = "audio_tower.subsample_conv_projection.layer" + number;
      const StoredName name{stem + ".conv", "a.conv1d." + number};
      const int64_t outputs = files.shape_of(name / "weight")[0];
      stem_.emplace_back(NearConvolution(files, name, std::exchange(channels, outputs), outputs, 9),
                         LayerNorm(files.module({stem + ".norm", name.gguf + ".norm"}), outputs,
                                   {.bias = false, .epsilon = epsilon}));
    }
    input_.emplace(files.module({"audio_tower.subsample_conv_projection.input_proj_linear",
                                 "a.input_projection"}),
                   mel_spec.band_count / 4 * channels, width, LinearOptions{.bias = false});
    const int64_t head_count =
        files.size(json["num_attention_heads"], "audio.attention.head_count", 8);
    for (int64_t i = 0; i < files.size(json["num_hidden_layers"], "audio.block_count", 12); ++i) {
      const StoredName name = StoredName{"audio_tower.layers", "a.blk"} / std::to_string(i);
      blocks_.push_back({{files, name, false, width},
                         {files, name, width, head_count},
                         {files, name, width},
                         {files, name, true, width},
                         {files.module(name / StoredName{"norm_out", "ln2"}), width}});
    }
    const StoredName name{"audio_tower.output_proj", "a.pre_encode.out"};
    const int64_t outputs = files.shape_of(name / "weight")[0];
    output_.emplace(files.module(name), width, outputs);
    projection_.emplace(files.module({"embed_audio.embedding_projection", "mm.a.input_projection"}),
                        outputs, context.text_width, LinearOptions{.bias = false});
  }

  Percept describe(const Sound& sound) const override {
    Percept percept = marks_;
    percept.row_count = divide_up(frame_count_of(sound), 4);
    percept.text = "<|audio>" + repeated(placeholder, percept.row_count) + "<audio|>";
    return percept;
  }

  Tensor rows_of(const Sound& sound) const override {
    Tensor x = features_of(sound);
    for (const auto& [convolution, norm] : stem_) x = relu(norm(convolution(x, 2)));
    const int64_t time = x.size(1);
    x = (*input_)(reshape(x, {time, -1}));

    std::vector<int32_t> rows;
    std::vector<std::byte> is_seen;
    for (int32_t row = 0; row < time; ++row) {
      for (int32_t distance = 0; distance < window; ++distance) {
        rows.push_back(std::max(row - distance, 0));
        is_seen.push_back(std::byte{distance <= row});
      }
    }
    const Tensor picks = Tensor::from_ids(x.device(), {time, window}, rows);
    const Tensor mask = Tensor::from_bytes(x.device(), {time, 1, window}, DType::u8, is_seen);
    for (const auto& [first, attention, convolution, second, norm] : blocks_)
      x = norm(second(convolution(attention(first(x), picks, mask))));
    x = (*output_)(x);
    return (*projection_)(bare_norm(x, x.size(1), epsilon));
  }

 private:
  struct Block {
    FeedForward first;
    NearAttention attention;
    LightConvolution convolution;
    FeedForward second;
    RmsNorm norm;
  };

  Tensor features_of(const Sound& sound) const {
    std::vector<float> samples(mel_spec.frame_length / 2);
    samples.insert(samples.end(), sound.samples.begin(), sound.samples.end());
    const int64_t count = frame_count_of(sound);
    std::vector<float> bands = mel_(samples, count).to_floats();
    for (float& band : bands) band = std::log(band + mel_floor);
    const Tensor& weight = input_->weight();
    return Tensor::from_floats(weight.device(), {1, count, mel_spec.band_count, 1}, bands,
                               weight.dtype());
  }

  Percept marks_;
  MelBands mel_;
  std::vector<std::pair<NearConvolution, LayerNorm>> stem_;
  std::optional<Linear> input_;
  std::vector<Block> blocks_;
  std::optional<Linear> output_;
  std::optional<Linear> projection_;
};

}  // namespace

std::unique_ptr<Ear> conformer(const TowerContext& context) {
  check_settings(context.files);
  return std::make_unique<Conformer>(context, context.files);
}

}  // namespace ingot
