#include "speech/whisper.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ingot/math.h"
#include "model/composed_pass.h"
#include "model/config_file.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

constexpr int64_t frame_length = 400;
constexpr float range_in_bels = 8;  // Below a window's loudest band.

/// `side` is "encoder" or "decoder".
TowerSizes sizes_of(const TowerFiles& files, const std::string& side) {
  const JsonValue& json = files.config();
  if (json["scale_embedding"].boolean_or(false)) json["scale_embedding"].reject_as_unimplemented();
  if (!json["tie_word_embeddings"].boolean_or(true))
    json["tie_word_embeddings"].reject_as_unimplemented();
  const JsonValue features = files.processor("feature_extractor");
  for (const auto& [key, value] : {std::pair<const char*, double>{"n_fft", frame_length},
                                   {"hop_length", Whisper::hop_length},
                                   {"sampling_rate", Sound::sample_rate}}) {
    if (features[key].number_or(value) != value) features[key].reject_as_unimplemented();
  }
  return {.width = files.size(json["d_model"], "", 384),
          .inner_width = files.size(json[side + "_ffn_dim"], "", 1536),
          .layer_count = files.size(json[side + "_layers"], "", 4),
          .head_count = files.size(json[side + "_attention_heads"], "", 6),
          .epsilon = 1e-5F,
          .activation = read_activation(json["activation_function"], Activation::gelu)};
}

std::vector<Layer> decoder_layers(const TowerSizes& sizes) {
  std::vector<Layer> layers = sizes.layers();
  for (Layer& layer : layers) {
    std::get<AttentionSpec>(layer[0].part).sight = Sight::none;
    layer.insert(layer.begin() + 1, {CrossAttentionSpec{sizes.head_count},
                                     NormSpec{"cross_norm", NormKind::layer, true, sizes.epsilon}});
  }
  return layers;
}

std::vector<BlockName> block_names() {
  return {{"attention_norm", {"self_attn_layer_norm"}},
          {"query", {"self_attn.q_proj"}},
          {"key", {"self_attn.k_proj"}},
          {"key.bias", {}},
          {"value", {"self_attn.v_proj"}},
          {"attention_output", {"self_attn.out_proj"}},
          {"cross_norm", {"encoder_attn_layer_norm"}},
          {"cross_query", {"encoder_attn.q_proj"}},
          {"cross_key", {"encoder_attn.k_proj"}},
          {"cross_key.bias", {}},
          {"cross_value", {"encoder_attn.v_proj"}},
          {"cross_output", {"encoder_attn.out_proj"}},
          {"feed_forward_norm", {"final_layer_norm"}},
          {"up", {"fc1"}},
          {"down", {"fc2"}}};
}

}  // namespace

Whisper::Whisper(TowerFiles& files)
    : heard_sizes_(sizes_of(files, "encoder")),
      band_count_(files.size(files.config()["num_mel_bins"], "", 80)),
      mel_({.frame_length = frame_length, .band_count = band_count_, .is_slaneys = true},
           files.device()),
      first_convolution_(files, {"encoder.conv1"}, band_count_, heard_sizes_.width, 3),
      second_convolution_(files, {"encoder.conv2"}, heard_sizes_.width, heard_sizes_.width, 3),
      heard_positions_(files.take(
          {"encoder.embed_positions.weight"},
          {files.size(files.config()["max_source_positions"], "", 1500), heard_sizes_.width},
          files.dtype())),
      encoder_(heard_sizes_.layers(), heard_sizes_.width,
               files.blocks({"encoder.layers"}, block_names()), files.device()),
      heard_norm_(files.module({"encoder.layer_norm"}), heard_sizes_.width),
      tokens_(files.module({"decoder.embed_tokens"}),
              files.size(files.config()["vocab_size"], "", 51865), heard_sizes_.width),
      positions_(files.module({"decoder.embed_positions"}),
                 files.size(files.config()["max_target_positions"], "", 448), heard_sizes_.width),
      decoder_(decoder_layers(sizes_of(files, "decoder")), heard_sizes_.width,
               files.blocks({"decoder.layers"}, block_names()), files.device()),
      norm_(files.module({"decoder.layer_norm"}), heard_sizes_.width) {}

Tensor Whisper::features_of(std::span<const float> samples) const {
  // The window is filled with silence, and mirrored at both ends.
  constexpr int64_t margin = frame_length / 2;
  const int64_t length = frame_count() * hop_length;
  std::vector<float> padded(length + 2 * margin);
  std::ranges::copy(samples, &padded[margin]);
  for (int64_t i = 1; i <= margin; ++i) {
    padded[margin - i] = padded[margin + i];
    padded[margin + length - 1 + i] = padded[margin + length - 1 - i];
  }
  const Tensor bands = mel_(padded, frame_count());
  const Tensor least =
      maximum(max(bands) * std::pow(10.0F, -range_in_bels), scalar_like(bands, 1e-10F));
  return log(maximum(bands, least)) * (std::numbers::log10e_v<float> / 4) + 1;
}

Tensor Whisper::listen(const Tensor& features) const {
  const int64_t count = features.size(0);
  const Tensor bands =
      cast(reshape(features, {count, frame_count(), 1, band_count_}), heard_positions_.dtype());
  const Tensor x = gelu(second_convolution_(gelu(first_convolution_(bands, 1)), 2));
  ComposedPass pass({});
  const ResidualStream stream =
      encoder_(reshape(x, {count, -1, heard_sizes_.width}) + heard_positions_, pass);
  return heard_norm_(stream.base, stream.branch).normalised;
}

Whisper::Decoding::Decoding(const Whisper& model, const Tensor& heard)
    : model_(model),
      window_count_(heard.size(0)),
      element_{heard.dtype() == DType::f32 ? 32 : 16},
      handover_{.memory = heard} {
  const int64_t page_count = divide_up(model.context(), page_length);
  std::vector<int32_t> pages(window_count_ * page_count);
  std::iota(pages.begin(), pages.end(), 0);
  const Tensor tables = Tensor::from_ids(model.device(), {window_count_, page_count}, pages);
  for (const StateSpec& state : model.decoder_.states()) {
    PagedCache& cache = states_.emplace_back();
    const auto* tokens = std::get_if<TokenState>(&state);
    if (tokens == nullptr) continue;
    const int64_t words = cache_slot_words({.key_head_count = tokens->key_head_count,
                                            .head_size = tokens->head_size,
                                            .element = element_});
    cache = {Tensor::empty(model.device(), {std::ssize(pages) * page_length, words}, DType::i32),
             tables};
  }
}

/// `words` has each row's id, then each one's position, and then each one's window.
Tensor Whisper::Decoding::queue(const Tensor& words) {
  const CachePass cache{.states = states_,
                        .element = element_,
                        .places = {.places = slice(words, 0, 1, 3)},
                        .dtype = handover_.memory.dtype()};
  FusedPass pass(cache);
  pass.handover = handover_;
  const ResidualStream stream = model_.decoder_(
      model_.tokens_(slice(words, 0, 0, 1)) + model_.positions_(slice(words, 0, 1, 2)), pass);
  handover_ = pass.handover;
  const View rows = reshape(model_.norm_(stream.base, stream.branch).normalised,
                            {window_count_, -1, stream.base.size(2)})
                        .view();
  return cast(project(contiguous(Tensor(rows.select(1, rows.shape[1] - 1))),
                      std::array{LinearWeights{model_.tokens_.weight()}}),
              DType::f32);
}

Tensor Whisper::Decoding::append(std::span<const int32_t> ids) {
  const auto count = std::ssize(ids);
  const int64_t length = count / window_count_;
  std::vector<int32_t> words(ids.begin(), ids.end());
  for (int64_t i = 0; i < count; ++i) words.push_back(static_cast<int32_t>(past_ + i % length));
  for (int64_t i = 0; i < count; ++i) words.push_back(static_cast<int32_t>(i / length));
  // The first pass also projects what was heard, which later ones only read.
  const bool is_step = length == 1 && !handover_.heads.empty();
  past_ += length;
  if (!is_step) return queue(Tensor::from_ids(model_.device(), {3, count}, words));
  if (!step_) {
    step_words_ = Tensor::empty(model_.device(), {3, count}, DType::i32);
    step_ = Graph::capture(model_.device(), [&] { step_logits_ = queue(step_words_); });
  }
  step_words_.write_ids(words);
  step_->replay();
  return step_logits_;
}

}  // namespace ingot
