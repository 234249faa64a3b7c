#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "ops/cache/cache.h"

namespace ingot {

/// Lends the pages of one pool of state. A full page can be published, and then serves every
/// sequence that starts with the same tokens, until nobody holds it and its room is needed.
class Pages {
 public:
  /// Stands for an adapter, and the tokens of some whole pages from the start of a sequence. A
  /// number never stands for anything else later.
  using Prefix = uint64_t;
  /// What comes before a page, and its own tokens.
  using Key = std::pair<Prefix, std::array<int32_t, page_length>>;

  /// Before any token. Pages count their prefixes up from 1, and these count down.
  static Prefix start_of(int32_t adapter) { return 0 - static_cast<Prefix>(adapter); }
  /// `tokens` start with the page's.
  static Key key_of(Prefix prefix, std::span<const int32_t> tokens);

  /// They are numbered from 1.
  explicit Pages(int64_t count);

  size_t available() const { return blank_.size() + idle_.size(); }

  /// One must be available.
  int32_t take();
  void release(int32_t number);

  /// What the tokens up to the end of the page with this key stand for, if it is there.
  std::optional<Prefix> find(const Key& key) const;
  /// That page's number, or 0.
  int32_t number_of(const Key& key) const;
  /// Takes that page, which must be there.
  int32_t reuse(const Key& key);
  /// Offers a page for that, unless another has its key. Returns what `find` now would.
  Prefix publish(const Key& key, int32_t number);
  /// Makes the page with this key blank, if it is there and nobody holds it.
  void forget(const Key& key);
  void forget_idle();

 private:
  struct Page {
    int holder_count = 0;
    std::optional<Key> key;
    Prefix prefix = 0;  // Up to its end.
    uint64_t idle_since = 0;
  };

  std::vector<Page> pages_;
  std::vector<int32_t> blank_;
  std::map<uint64_t, int32_t> idle_;  // Published, and held by nobody. The oldest goes first.
  std::map<Key, int32_t> published_;
  uint64_t clock_ = 0;
};

}  // namespace ingot
