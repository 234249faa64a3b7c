#include "text/word_encoder.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "core/error.h"
#include "text/byte_pair.h"
#include "text/utf8.h"

namespace ingot {
namespace {

// Unigram tries every length at every place. Real tokens have at most 16 characters.
constexpr size_t max_token_bytes = 256;

/// A vocabulary that has a token for whatever it cannot spell.
struct Pieces {
  Pieces(const TokenizerDescription& description, const std::string& name) {
    for (const auto& [token, id] : description.vocabulary) {
      ids[token] = id;
      longest_bytes = std::max(longest_bytes, token.size());
    }
    if (longest_bytes > max_token_bytes)
      fail("{} has a token of {} bytes; the limit is {}", name, longest_bytes, max_token_bytes);
    const auto unknown = ids.find(description.unknown_token);
    if (unknown == ids.end()) fail("the vocabulary of {} lacks its unknown token", name);
    unknown_id = unknown->second;
  }

  std::unordered_map<std::string_view, int32_t> ids;
  size_t longest_bytes = 0;
  int32_t unknown_id = 0;
};

/// Takes the longest token that fits, again and again.
void encode_greedily(const TokenizerDescription& description, const Pieces& pieces,
                     std::string_view word, std::vector<int32_t>& ids) {
  const size_t first = ids.size();
  const size_t length = word.size() - std::ranges::count_if(word, is_continuation);
  for (std::string_view prefix; !word.empty() && length <= description.max_word_length;
       prefix = description.continuation) {
    std::string piece = std::string(prefix).append(word.substr(0, pieces.longest_bytes));
    while (piece.size() > prefix.size() && !pieces.ids.contains(piece)) piece.pop_back();
    if (piece.size() == prefix.size()) break;
    ids.push_back(pieces.ids.at(piece));
    word.remove_prefix(piece.size() - prefix.size());
  }
  if (word.empty()) return;
  ids.resize(first);
  ids.push_back(pieces.unknown_id);
}

/// Takes the tokens whose scores have the largest sum.
class Unigram {
 public:
  Unigram(const TokenizerDescription& description, const std::string& name)
      : pieces_(description, name),
        scores_(description.scores),
        unknown_score_(std::ranges::min(scores_) - 10) {}

  void operator()(std::string_view word, std::vector<int32_t>& ids) const {
    const std::vector<Step> steps = best_steps(word);
    const size_t first = ids.size();
    for (size_t end = word.size(); end > 0; end = steps[end].start) {
      const int32_t id = steps[end].id;
      if (id != pieces_.unknown_id || ids.size() == first || ids.back() != id) ids.push_back(id);
    }
    std::reverse(ids.begin() + static_cast<ptrdiff_t>(first), ids.end());
  }

 private:
  struct Step {
    double total = -std::numeric_limits<double>::infinity();
    size_t start = 0;
    int32_t id = 0;
  };

  /// For each place, the last token of the best way to spell the word up to it.
  std::vector<Step> best_steps(std::string_view word) const {
    std::vector<Step> steps(word.size() + 1);
    steps[0].total = 0;
    for (size_t start = 0, next = 0; start < word.size(); start = next) {
      next += first_character(word.substr(start)).size_bytes;
      const auto offer = [&](size_t end, int32_t id, double score) {
        const double total = steps[start].total + score;
        if (total > steps[end].total) steps[end] = {total, start, id};
      };
      for (size_t end = next;
           end <= std::min(word.size(), std::max(next, start + pieces_.longest_bytes)); ++end) {
        if (end < word.size() && is_continuation(word[end])) continue;
        const auto found = pieces_.ids.find(word.substr(start, end - start));
        if (found != pieces_.ids.end()) {
          offer(end, found->second, scores_[found->second]);
        } else if (end == next) {
          offer(end, pieces_.unknown_id, unknown_score_);
        }
      }
    }
    return steps;
  }

  Pieces pieces_;
  const std::vector<double>& scores_;
  double unknown_score_;
};

}  // namespace

WordEncoder word_encoder_of(const TokenizerDescription& description, const std::string& name) {
  if (description.model == TokenizerModel::unigram) return Unigram(description, name);
  if (description.model == TokenizerModel::word_piece)
    return std::bind_front(encode_greedily, std::cref(description), Pieces(description, name));
  return std::bind_front(&BytePairEncoder::encode, BytePairEncoder(description, name));
}

}  // namespace ingot
