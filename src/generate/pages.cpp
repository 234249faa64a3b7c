#include "generate/pages.h"

#include <algorithm>
#include <numeric>

namespace ingot {

Pages::Pages(int64_t count) : pages_(count + 1), blank_(count) {
  std::iota(blank_.rbegin(), blank_.rend(), 1);
}

Pages::Key Pages::key_of(Prefix prefix, Tokens tokens) {
  Key key{prefix, {}};
  std::ranges::copy(tokens, key.second.begin());
  return key;
}

int32_t Pages::take() {
  if (blank_.empty()) blank_.push_back(idle_.extract(idle_.begin()).mapped());
  const int32_t number = blank_.back();
  blank_.pop_back();
  Page& page = pages_[number];
  if (page.key) published_.erase(*page.key);
  page = {.holder_count = 1};
  return number;
}

void Pages::release(int32_t number) {
  Page& page = pages_[number];
  if (--page.holder_count > 0) return;
  if (!page.key) return blank_.push_back(number);
  page.idle_since = ++clock_;
  idle_[page.idle_since] = number;
}

std::optional<int32_t> Pages::reuse(Prefix& prefix, Tokens tokens) {
  const auto found = published_.find(key_of(prefix, tokens));
  if (found == published_.end()) return std::nullopt;
  Page& page = pages_[found->second];
  if (page.holder_count++ == 0) idle_.erase(page.idle_since);
  prefix = page.prefix;
  return found->second;
}

void Pages::publish(Prefix& prefix, Tokens tokens, int32_t number) {
  const auto [entry, is_new] = published_.emplace(key_of(prefix, tokens), number);
  Page& page = pages_[entry->second];
  if (is_new) {
    page.key = entry->first;
    page.prefix = ++clock_;
  }
  prefix = page.prefix;
}

}  // namespace ingot
