#pragma once

#include "flag.h"
#include "ingot/model.h"
#include "ingot/senses.h"

namespace ingot::cli {

/// How a model's towers are loaded.
class SenseFlags {
 public:
  Flags flags();

  Senses load(const ModelSource& source, const Tokenizer& tokenizer, const Device& device,
              DType dtype) const;
  /// Nothing for a model without any, unless the flags name a file.
  std::optional<Senses> find(const ModelSource& source, const Tokenizer& tokenizer,
                             const Model& model) const;
  bool names_file() const { return !options_.mmproj.empty(); }

 private:
  SenseOptions options_for(DType dtype) const;

  SenseOptions options_;
};

/// The pictures and sounds that come with a prompt.
class MediaFlags {
 public:
  Flags flags();

  bool empty() const { return image_paths_.empty() && sound_paths_.empty(); }
  /// Comes before any weights are loaded, so that a bad file is refused at once.
  void decode();
  /// The pictures, and then the sounds.
  std::vector<Percept> perceive(const ModelSource& source, const Tokenizer& tokenizer,
                                const Model& model) const;
  size_t picture_count() const { return images_.size(); }

 private:
  SenseFlags senses_;
  std::vector<std::string> image_paths_;
  std::vector<std::string> sound_paths_;
  std::vector<Image> images_;
  std::vector<Sound> sounds_;
};

}  // namespace ingot::cli
