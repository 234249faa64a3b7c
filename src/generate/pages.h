#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "ops/cache/cache.h"

namespace ingot {

/// Lends the pages of a KV cache. A full page can be published, and then serves every sequence that
/// starts with the same tokens, until nobody holds it and its room is needed.
class Pages {
 public:
  /// Stands for the tokens of some whole pages from the start of a sequence; 0 for none. A number
  /// never stands for anything else later.
  using Prefix = uint64_t;
  using Tokens = std::span<const int32_t, page_length>;

  /// They are numbered from 1.
  explicit Pages(int64_t count);

  size_t available() const { return blank_.size() + idle_.size(); }

  /// One must be available.
  int32_t take();
  void release(int32_t number);

  /// Takes the page that follows `prefix` with these tokens, if there is one, and moves `prefix`
  /// on.
  std::optional<int32_t> reuse(Prefix& prefix, Tokens tokens);
  /// Offers a page for that, and moves `prefix` on.
  void publish(Prefix& prefix, Tokens tokens, int32_t number);

 private:
  using Key = std::pair<Prefix, std::array<int32_t, page_length>>;

  struct Page {
    int holder_count = 0;
    std::optional<Key> key;
    Prefix prefix = 0;  // Up to its end.
    uint64_t idle_since = 0;
  };

  static Key key_of(Prefix prefix, Tokens tokens);

  std::vector<Page> pages_;
  std::vector<int32_t> blank_;
  std::map<uint64_t, int32_t> idle_;  // Published, and held by nobody. The oldest goes first.
  std::map<Key, int32_t> published_;
  uint64_t clock_ = 0;
};

}  // namespace ingot
