#include "text/learn_merges.h"

#include <algorithm>
#include <array>
#include <optional>
#include <queue>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "text/byte_pair.h"
#include "text/pattern.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot {
namespace {

constexpr std::string_view end_of_text = "<|endoftext|>";
constexpr int64_t least_vocabulary_size = 1 + 256;
constexpr int64_t least_pair_count = 2;
// Each merge rereads the words that have its pair. Longer ones are data rather than language.
constexpr size_t max_word_bytes = 256;

using WordCounts = std::unordered_map<std::string_view, int64_t>;

WordCounts count_words(std::span<const std::string_view> texts) {
  const Pattern words(word_pattern);
  WordCounts counts;
  for (std::string_view text : texts) {
    require_utf8(text, "the text");
    while (!text.empty()) {
      const std::string_view document = text.substr(0, text.find(end_of_text));
      words.scan(document, [&](std::string_view word, bool) {
        if (word.size() <= max_word_bytes) ++counts[word];
      });
      text.remove_prefix(std::min(text.size(), document.size() + end_of_text.size()));
    }
  }
  return counts;
}

/// Repeatedly joins the commonest pair of neighbouring tokens. Of equals it takes the one with the
/// lowest ids, as Hugging Face's trainer does.
class MergeLearner {
 public:
  explicit MergeLearner(const WordCounts& counts) {
    add_token(std::string(end_of_text));
    std::array<uint32_t, 256> byte_ids{};
    for (const std::string& letter : byte_alphabet()) {
      byte_ids[unspell_bytes(letter)[0] & 0xFF] = add_token(letter);
    }
    for (const auto& [text, count] : counts) {
      Word& word = words_.emplace_back(Word{.count = count});
      for (const unsigned char byte : text) word.ids.push_back(byte_ids[byte]);
      for (size_t place = 1; place < word.ids.size(); ++place) {
        add_pair(pair_of(word.ids[place - 1], word.ids[place]), words_.size() - 1);
      }
    }
  }

  void grow_to(int64_t vocabulary_size) {
    while (std::ssize(tokens_) < vocabulary_size) {
      const std::optional<Pair> pair = take_commonest();
      if (!pair) return;
      const auto left = static_cast<uint32_t>(*pair >> 32);
      const auto right = static_cast<uint32_t>(*pair);
      merges_.emplace_back(tokens_[left], tokens_[right]);
      const uint32_t joined = add_token(tokens_[left] + tokens_[right]);
      for (const size_t word : std::exchange(pairs_[*pair].words, {})) merge(word, *pair, joined);
    }
  }

  const std::unordered_map<std::string, uint32_t>& vocabulary() const { return ids_; }
  const std::vector<std::pair<std::string, std::string>>& merges() const { return merges_; }

 private:
  using Pair = uint64_t;  // The left id, then the right one.

  struct Word {
    std::vector<uint32_t> ids;
    int64_t count;
  };

  struct Occurrences {
    int64_t count = 0;
    std::vector<size_t> words;  // May list some that have lost the pair since.
    bool has_risen = false;
  };

  struct Candidate {
    int64_t count;
    Pair pair;

    bool operator<(const Candidate& other) const {
      return count != other.count ? count < other.count : pair > other.pair;
    }
  };

  static Pair pair_of(uint32_t left, uint32_t right) { return Pair{left} << 32 | right; }

  /// Different pairs can spell the same token, which then has one id.
  uint32_t add_token(const std::string& token) {
    const auto [entry, is_new] = ids_.try_emplace(token, tokens_.size());
    if (is_new) tokens_.push_back(token);
    return entry->second;
  }

  void add_pair(Pair pair, size_t word) {
    Occurrences& found = pairs_[pair];
    found.count += words_[word].count;
    if (found.words.empty() || found.words.back() != word) found.words.push_back(word);
    if (!std::exchange(found.has_risen, true)) risen_.push_back(pair);
  }

  /// A pair is queued whenever its count has risen, and a fall is noticed when it reaches the top.
  std::optional<Pair> take_commonest() {
    for (const Pair pair : std::exchange(risen_, {})) {
      pairs_[pair].has_risen = false;
      candidates_.push({pairs_[pair].count, pair});
    }
    while (!candidates_.empty() && candidates_.top().count >= least_pair_count) {
      const auto [queued_count, pair] = candidates_.top();
      candidates_.pop();
      if (pairs_[pair].count == queued_count) return pair;
      candidates_.push({pairs_[pair].count, pair});
    }
    return std::nullopt;
  }

  void merge(size_t word, Pair pair, uint32_t joined) {
    std::vector<uint32_t>& ids = words_[word].ids;
    const auto replace = [&](Pair lost, Pair gained) {
      pairs_[lost].count -= words_[word].count;
      add_pair(gained, word);
    };
    for (auto left = ids.begin(); ids.end() - left >= 2; ++left) {
      if (pair_of(left[0], left[1]) != pair) continue;
      pairs_[pair].count -= words_[word].count;
      if (left != ids.begin()) replace(pair_of(left[-1], left[0]), pair_of(left[-1], joined));
      if (left + 2 != ids.end()) replace(pair_of(left[1], left[2]), pair_of(joined, left[2]));
      *left = joined;
      ids.erase(left + 1);
    }
  }

  std::vector<std::string> tokens_;
  std::unordered_map<std::string, uint32_t> ids_;
  std::vector<std::pair<std::string, std::string>> merges_;

  std::vector<Word> words_;
  std::unordered_map<Pair, Occurrences> pairs_;
  std::vector<Pair> risen_;
  std::priority_queue<Candidate> candidates_;
};

}  // namespace

TokenizerDescription learn_merges(std::span<const std::string_view> texts,
                                  int64_t vocabulary_size) {
  if (vocabulary_size < least_vocabulary_size) {
    fail("a vocabulary of {} is too small: the bytes and {} already take {} tokens",
         vocabulary_size, end_of_text, least_vocabulary_size);
  }
  MergeLearner learner(count_words(texts));
  learner.grow_to(vocabulary_size);

  TokenizerDescription result;
  result.added_tokens = {{.text = std::string(end_of_text), .id = 0, .special = true}};
  result.splitters = {{std::string(word_pattern)}};
  result.byte_level = true;
  result.vocabulary.assign(learner.vocabulary().begin(), learner.vocabulary().end());
  result.merges = learner.merges();
  result.named_tokens["eos_token"] = end_of_text;
  return result;
}

TokenizerDescription learn_characters(std::string_view text) {
  require_utf8(text, "the text");
  std::vector<bool> seen(0x110000);
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    seen[character.code_point] = true;
    text.remove_prefix(character.size_bytes);
  }
  TokenizerDescription result;
  for (char32_t code_point = 0; code_point < seen.size(); ++code_point) {
    if (seen[code_point])
      result.vocabulary.emplace_back(to_utf8(code_point), result.vocabulary.size());
  }
  return result;
}

}  // namespace ingot
