#include "sense_flags.h"

namespace ingot::cli {

Flags SenseFlags::flags() {
  return {only_once(text_flag("--mmproj", "FILE", options_.mmproj,
                              "A GGUF model's towers (default: the file beside it)")),
          count_flag("--image-tokens", options_.max_picture_rows, 1,
                     "Shrink pictures to this many tokens, where the model takes any size")};
}

SenseOptions SenseFlags::options_for(DType dtype) const {
  SenseOptions options = options_;
  options.dtype = dtype;
  return options;
}

Senses SenseFlags::load(const ModelSource& source, const Tokenizer& tokenizer, const Device& device,
                        DType dtype) const {
  return Senses::load(source, tokenizer, device, options_for(dtype));
}

std::optional<Senses> SenseFlags::find(const ModelSource& source, const Tokenizer& tokenizer,
                                       const Model& model) const {
  if (names_file()) return load(source, tokenizer, model.device(), model.dtype());
  return Senses::find(source, tokenizer, model.device(), options_for(model.dtype()));
}

Flags MediaFlags::flags() {
  return Flags{
             repeatable({"--image", "FILE", "A JPEG, PNG or WebP before the text; may be repeated",
                         [this](const std::string& path) { image_paths_.push_back(path); }}),
             repeatable({"--audio", "FILE", "Likewise a WAV, FLAC or MP3, of up to 30 seconds",
                         [this](const std::string& path) { sound_paths_.push_back(path); }})} +
         senses_.flags();
}

void MediaFlags::decode() {
  for (const std::string& path : image_paths_) images_.push_back(Image::read(path));
  for (const std::string& path : sound_paths_)
    sounds_.push_back(Sound::read(path, Senses::max_seconds));
}

std::vector<Percept> MediaFlags::perceive(const ModelSource& source, const Tokenizer& tokenizer,
                                          const Model& model) const {
  if (empty()) return {};
  const Senses senses = senses_.load(source, tokenizer, model.device(), model.dtype());
  std::vector<Percept> percepts;
  percepts.reserve(images_.size() + sounds_.size());
  for (const Image& image : images_) percepts.push_back(senses.see(image));
  for (const Sound& sound : sounds_) percepts.push_back(senses.hear(sound));
  return percepts;
}

}  // namespace ingot::cli
