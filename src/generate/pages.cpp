#include "generate/pages.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace ingot {

Pages::Pages(int64_t count) : pages_(count + 1), blank_(count) {
  std::iota(blank_.rbegin(), blank_.rend(), 1);
}

Pages::Key Pages::key_of(Prefix prefix, std::span<const int32_t> tokens) {
  Key key{prefix, {}};
  std::ranges::copy(tokens.first(page_length), key.second.begin());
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

std::optional<Pages::Prefix> Pages::find(const Key& key) const {
  const auto found = published_.find(key);
  return found != published_.end() ? std::optional(pages_[found->second].prefix) : std::nullopt;
}

int32_t Pages::number_of(const Key& key) const {
  const auto found = published_.find(key);
  return found != published_.end() ? found->second : 0;
}

int32_t Pages::reuse(const Key& key) {
  const int32_t number = published_.at(key);
  Page& page = pages_[number];
  if (page.holder_count++ == 0) idle_.erase(page.idle_since);
  return number;
}

Pages::Prefix Pages::publish(const Key& key, int32_t number) {
  const auto [entry, is_new] = published_.emplace(key, number);
  Page& page = pages_[entry->second];
  if (is_new) {
    page.key = key;
    page.prefix = ++clock_;
  }
  return page.prefix;
}

void Pages::forget(const Key& key) {
  const auto found = published_.find(key);
  if (found == published_.end() || pages_[found->second].holder_count > 0) return;
  idle_.erase(std::exchange(pages_[found->second], {}).idle_since);
  blank_.push_back(found->second);
  published_.erase(found);
}

void Pages::forget_idle() {
  while (!idle_.empty()) forget(Key(pages_[idle_.begin()->second].key.value()));
}

}  // namespace ingot
