#include "ingot/senses.h"

#include <charconv>

#include "core/error.h"
#include "formats/hub_hash.h"
#include "ingot/autograd.h"
#include "ingot/model.h"
#include "model/family.h"
#include "senses/towers.h"

namespace ingot {
namespace {

std::unique_ptr<Eye> make_eye(PictureTower kind, const TowerContext& context) {
  switch (kind) {
    case PictureTower::merged: return merged_patches(context);
    case PictureTower::square: return square_patches(context);
    case PictureTower::tiled: return tiled_patches(context);
    case PictureTower::pooled: return pooled_patches(context);
    case PictureTower::none: break;
  }
  return nullptr;
}

std::optional<TowerFiles> open_towers(const ModelSource& source, const ModelConfig& config,
                                      const Device& device, const SenseOptions& options) {
  const Family::Towers& towers = find_family(config.family).towers;
  if (towers.pictures == PictureTower::none) return std::nullopt;
  std::optional<Path> path = options.mmproj;
  if (path->empty() && !source.is_gguf()) {
    if (!config.extras.is_text_side) return std::nullopt;
    return TowerFiles(source, device, options.dtype);
  }
  if (path->empty()) path = source.find_mmproj();
  if (!path) return std::nullopt;
  TowerFiles files(Gguf(*path), device, options.dtype);
  const GgufValue type = files.metadata(
      files.metadata("projector_type").present() ? "projector_type" : "vision.projector_type");
  if (type.text() != towers.projector)
    type.reject(fmt::format("but {} needs {}", source.name(), towers.projector));
  return files;
}

/// No client can make a picture that passes for another's in a cache.
std::array<uint32_t, 8> hash_of(const std::string& description) {
  const std::string digits = sha256(bytes_of(description));
  std::array<uint32_t, 8> words{};
  for (size_t i = 0; i < words.size(); ++i)
    std::from_chars(digits.data() + 8 * i, digits.data() + 8 * i + 8, words[i], 16);
  return words;
}

}  // namespace

Percept TowerContext::marked(const char* mark, const char* placeholder) const {
  for (const char* token : {mark, placeholder}) {
    if (!tokenizer.find(token))
      fail("the tokenizer lacks {}, which pictures or sounds need", token);
  }
  return {.mark = mark, .text = placeholder, .placeholder = *tokenizer.find(placeholder)};
}

std::string repeated(std::string_view text, int64_t count) {
  std::string all;
  for (int64_t i = 0; i < count; ++i) all += text;
  return all;
}

struct Senses::State {
  std::unique_ptr<Eye> eye;
  std::unique_ptr<Ear> ear;
  std::string fingerprint;
};

std::optional<Senses> Senses::find(const ModelSource& source, const Tokenizer& tokenizer,
                                   const Device& device, const SenseOptions& options) {
  const ModelConfig config = load_config(source);
  std::optional<TowerFiles> files = open_towers(source, config, device, options);
  if (!files) return std::nullopt;
  const Family::Towers& towers = find_family(config.family).towers;
  const TowerContext context{*files, tokenizer, config.width, options.max_picture_rows};
  const auto state = std::make_shared<State>();
  if (files->is_gguf() || files->config()["vision_config"].present())
    state->eye = make_eye(towers.pictures, context);
  if (towers.hears && (files->config()["audio_config"].present() ||
                       files->metadata("has_audio_encoder").boolean_or(false)))
    state->ear = conformer(context);
  state->fingerprint = fmt::format("{:x} {} ", files->fingerprint(), to_string(options.dtype));
  return Senses(state);
}

Senses Senses::load(const ModelSource& source, const Tokenizer& tokenizer, const Device& device,
                    const SenseOptions& options) {
  if (std::optional<Senses> senses = find(source, tokenizer, device, options))
    return *std::move(senses);
  const bool needs_file =
      source.is_gguf() &&
      find_family(load_config(source).family).towers.pictures != PictureTower::none;
  fail("{} takes no pictures or sounds{}", source.name(),
       needs_file ? " without its mmproj file. Name that with --mmproj." : "");
}

Percept Senses::see(const Image& image) const {
  if (!state_->eye) fail("this model takes no pictures");
  if (image.width < 1 || image.height < 1 ||
      std::ssize(image.rgb) != 3 * image.width * image.height)
    fail("a picture of {} x {} pixels cannot have {} bytes", image.width, image.height,
         image.rgb.size());
  const auto glance = std::make_shared<const Glance>(state_->eye->look(image));
  std::string description = state_->fingerprint;
  for (const Image& tile : glance->tiles)
    description += fmt::format("{} {}", tile.width, sha256(std::as_bytes(std::span(tile.rgb))));
  Percept percept = glance->percept;
  percept.hash = hash_of(description);
  percept.rows = [state = state_, glance] {
    const NoGrad no_grad;
    std::vector<Tensor> parts;
    parts.reserve(glance->tiles.size());
    for (const Image& tile : glance->tiles) parts.push_back(state->eye->rows_of(tile));
    return concatenate(parts, 0);
  };
  return percept;
}

Percept Senses::hear(const Sound& sound) const {
  if (!state_->ear) fail("this model takes no sounds");
  if (sound.seconds() > max_seconds)
    fail("the sound has {:.1f} seconds; the limit is {}", sound.seconds(), max_seconds);
  Percept percept = state_->ear->describe(sound);
  percept.hash = hash_of(state_->fingerprint + sha256(std::as_bytes(std::span(sound.samples))));
  percept.rows = [state = state_, own = std::make_shared<const Sound>(sound)] {
    const NoGrad no_grad;
    return state->ear->rows_of(*own);
  };
  return percept;
}

}  // namespace ingot
