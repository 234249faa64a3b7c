#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/model.h"
#include "ingot/tokenizer.h"

namespace ingot {

enum class Pooling : uint8_t {
  mean,
  last,  ///< The only token that has seen the whole text.
  first,
};

/// What the model's files ask for, if anything. A way that is not implemented is an error.
std::optional<Pooling> declared_pooling(const ModelSource& source);

struct EmbedOptions {
  Pooling pooling = Pooling::mean;
  bool normalize = false;  ///< To a length of 1.
};

/// One vector of the model's width for a text: its hidden states after the final norm, pooled.
/// One that is not finite is an error.
std::vector<float> embed(const Model& model, std::span<const int32_t> ids,
                         const EmbedOptions& options = {});

/// A text as an Embedder takes it, or a pair of them.
struct Passage {
  std::vector<int32_t> ids;
  int64_t first_pooled = 0;  ///< Those before it are a prompt that does not count.
  int64_t second_start = 0;  ///< Unless 0, the ids from here on have the token type 1.
  bool is_cut = false;       ///< It was too long, and has lost its end.
};

/// How a model's texts become vectors, as sentence-transformers' files say.
struct EmbeddingRules {
  struct Dense {
    int64_t inputs = 0;
    std::vector<float> weight;
    std::vector<float> bias;
    bool has_tanh = false;
  };

  /// A `pooling` takes the place of the model's own. A model without such files takes the mean.
  static EmbeddingRules read(const ModelSource& source, const ModelConfig& config,
                             std::optional<Pooling> pooling = {});

  /// `prompt_name` is one of the `prompts`, or empty for the default.
  Passage encode(const Tokenizer& tokenizer, std::string_view text,
                 const std::string& prompt_name = {}) const;
  /// With the prompt for queries, or for documents, if the model has such.
  Passage encode_query(const Tokenizer& tokenizer, std::string_view text) const;
  Passage encode_document(const Tokenizer& tokenizer, std::string_view text) const;
  /// For a model that scores.
  Passage encode_pair(const Tokenizer& tokenizer, std::string_view query,
                      std::string_view document) const;

  /// Of a vector; or for a model that scores, the number of its labels.
  int64_t width = 0;
  bool scores = false;
  Pooling pooling = Pooling::mean;
  bool pools_prompt = true;
  std::vector<Dense> dense_layers = {};
  bool normalizes = false;

  int64_t max_tokens = 0;  ///< Longer texts are cut, unless this is 0.
  bool lowers_case = false;
  std::map<std::string, std::string> prompts = {};
  std::string default_prompt_name = {};
  /// The contents of the files that say all this, by their paths.
  std::map<std::string, std::string> files = {};
};

/// Gives texts their vectors, or pairs their scores. Texts of any lengths share a pass, unpadded.
class Embedder {
 public:
  Embedder(Model model, EmbeddingRules rules);

  /// A row for each passage. With `dimensions` it is only the start of one, which is then
  /// normalised if the whole would be. One that is not finite is an error.
  std::vector<float> operator()(std::span<const Passage> passages, int64_t dimensions = 0) const;

  /// What follows the pooling, short of normalising: f32 `[..., width]`. It has a gradient.
  Tensor finish(const Tensor& pooled) const;

  /// The tokens that make a pass worth its while on the model's device.
  int64_t pass_tokens() const;
  const Model& model() const { return model_; }
  const EmbeddingRules& rules() const { return rules_; }

 private:
  Tensor run(std::span<const Passage* const> passages) const;

  Model model_;
  EmbeddingRules rules_;
  std::vector<std::pair<Tensor, Tensor>> dense_layers_;
};

/// For each of a passage's tokens, its share in the pooled vector.
std::vector<float> pooling_weights(const Passage& passage, Pooling pooling);
/// To a length of 1, unless it is all zeros.
void normalize(std::span<float> vector);

}  // namespace ingot
