// A prefix is stored as entries, each a stretch of one shelf: the first pool's pages from the
// start, a window's last ones, and the slots of sequences at its end. Prefixes share the entries
// that they have in common.

#include <deque>
#include <future>
#include <set>

#include "core/checksum.h"
#include "core/terminal.h"
#include "generate/disk/entry_folder.h"
#include "generate/disk/fingerprint.h"
#include "generate/disk/shelves.h"
#include "generate/prefix_store.h"
#include "model/adapter_bank.h"
#include "model/decoder.h"
#include "os/host.h"

namespace ingot {
namespace {

// Starts each file. It changes with the format, and with the layout of any state.
constexpr std::string_view format_mark = "ingot prefix cache 1\n";

// Fewer are read from their tokens sooner than from a file.
constexpr size_t least_gained_pages = 2;
constexpr size_t most_wishes = 256;
// One thread reaches a fraction of the memory's speed.
constexpr int most_readers = 16;
// A request that arrives while the engine waits for the disk is late by up to this.
constexpr std::chrono::milliseconds idle_patience{2};

/// The whole pages of some tokens, but the last, with a checksum up to the end of each.
struct Prefix {
  Prefix(Ledger::Tokens all, uint64_t own_salt)
      : tokens(all.begin(), all.end()), salt(own_salt), sums{salt} {
    for (; all.size() > page_length; all = all.subspan(page_length))
      sums.push_back(checksum(std::as_bytes(all.first(page_length)), sums.back()));
  }

  size_t page_count() const { return sums.size() - 1; }

  std::vector<int32_t> tokens;
  uint64_t salt;  ///< Of the model and the adapter.
  std::vector<uint64_t> sums;
};

/// Pages from `first` up to `end`. A slot stands for the one page before it.
struct Entry {
  size_t shelf;
  size_t first;
  size_t end;
  uint64_t name;

  size_t size() const { return end - first; }
};

class DiskStore final : public PrefixStore {
 public:
  DiskStore(const EngineOptions& options, const Runner& runner, Ledger& ledger)
      : ledger_(ledger),
        model_(runner.model()),
        folder_(options.prefix_cache, options.prefix_cache_bytes),
        readers_(std::min(os::core_count(), most_readers)),
        fingerprint_(fingerprint_of(model_, options, readers_)),
        shelves_(shelves_of(runner)) {
    for (const Device& device : model_.decoder().devices())
      ferries_.push_back(
          {{Ferry(device, shelves_), Ferry(device, shelves_)}, Ferry(device, shelves_)});
    for (const StateShelf& shelf : shelves_) {
      Packet sites;
      for (const StateShelf::Site& site : shelf.sites) sites.put(site.number, site.unit_words);
      // A window's layer in the first pool has all its pages, and so other entries.
      shelf_sums_.push_back(checksum(bytes_of(sites.put(shelf.pool == size_t{0}).bytes())));
    }
  }

  ~DiskStore() override {
    try {
      while (write_some(true)) {
      }
    } catch (const std::exception& error) {
      warn("the prefix cache was not written to its end: {}", error.what());
    }
  }

  bool restore(Holding& holding, Ledger::Tokens tokens) override {
    const Prefix prefix(tokens, salt_of(holding.adapter));
    const auto held_count = static_cast<size_t>(holding.read_count / page_length);
    const std::optional<size_t> end = stored_end(prefix, held_count);
    if (!end) return true;
    ledger_.skip_to(holding, static_cast<int64_t>(*end) * page_length);
    const std::vector<Entry> entries = entries_of(prefix, held_count, *end);
    for (size_t i = 0; i < entries.size(); ++i) {
      if (load(prefix, entries[i], holding, held_count, i % 2)) continue;
      // Damage seldom comes alone, so the rest are written again too.
      for (const Entry& entry : std::span(entries).subspan(i)) doubted_.insert(entry.name);
      return false;
    }
    ledger_.settle(holding, tokens);
    return true;
  }

  void keep(Ledger::Tokens tokens, int32_t adapter) override {
    std::vector<Pages::Key> keys = ledger_.remembered(tokens, adapter);
    if (keys.size() < least_gained_pages) return;
    Prefix prefix(tokens, salt_of(adapter));
    const std::vector<Entry> entries = entries_of(prefix, 0, keys.size());
    if (wishes_.size() == most_wishes) wishes_.pop_front();
    wishes_.push_back({std::move(prefix),
                       std::move(keys),
                       {entries.begin(), entries.end()},
                       EntryFolder::Time::clock::now()});
  }

  bool write_some(bool is_idle) override {
    if (writing_.valid()) {
      if (writing_.wait_for(idle_patience * (is_idle ? 1 : 0)) != std::future_status::ready)
        return true;
      finish_writing();
    }
    for (; !wishes_.empty(); wishes_.pop_front()) {
      for (Wish& wish = wishes_.front(); !wish.entries.empty() && !writing_.valid();
           wish.entries.pop_front())
        start_writing(wish, wish.entries.front());
      if (writing_.valid()) return true;
    }
    return false;
  }

 private:
  struct Ferries {
    std::array<Ferry, 2> inward;  // One is filled while the other is sent.
    Ferry outward;
  };

  /// A prefix that is still to be written.
  struct Wish {
    Prefix prefix;
    std::vector<Pages::Key> keys;
    std::deque<Entry> entries;
    EntryFolder::Time time;
  };

  uint64_t salt_of(int32_t adapter) const {
    const std::array sums{fingerprint_,
                          adapter != 0 ? model_.adapter_bank()->checksum_of(adapter) : 0};
    return checksum(std::as_bytes(std::span(sums)), checksum(bytes_of(format_mark)));
  }

  const Ferries& ferries_of(const StateShelf& shelf) const {
    const std::vector<Device>& devices = model_.decoder().devices();
    return ferries_[std::ranges::find(devices, shelf.device) - devices.begin()];
  }

  /// What a sequence that has `held_count` pages needs to resume after `end`. Those of the first
  /// pool come last and in order, as the device forgets the others sooner.
  std::vector<Entry> entries_of(const Prefix& prefix, size_t held_count, size_t end) const {
    std::vector<Entry> entries;
    for (size_t shelf = 0; shelf < shelves_.size(); ++shelf) {
      const std::optional<size_t> pool = shelves_[shelf].pool;
      size_t first =
          !pool        ? end - 1
          : *pool == 0 ? held_count / entry_pages * entry_pages
                       : ledger_.first_needed_page(*pool, static_cast<int64_t>(end) * page_length);
      for (; first < end; first = entries.back().end) {
        const size_t own_end = std::min((first / entry_pages + 1) * entry_pages, end);
        const std::array<uint64_t, 2> place{shelf_sums_[shelf], first};
        entries.push_back({shelf, first, own_end,
                           checksum(std::as_bytes(std::span(place)), prefix.sums[own_end])});
      }
    }
    std::ranges::stable_sort(entries, {},
                             [&](const Entry& it) { return is_of_first_pool(it) ? it.end : 0; });
    return entries;
  }

  bool is_of_first_pool(const Entry& entry) const {
    return shelves_[entry.shelf].pool == size_t{0};
  }
  bool is_stored(const Entry& entry) const {
    return !doubted_.contains(entry.name) && folder_.has(entry.name);
  }

  /// The most pages after which the folder lets a sequence resume, if that gains enough.
  std::optional<size_t> stored_end(const Prefix& prefix, size_t held_count) const {
    size_t end = prefix.page_count();
    if (end < held_count + least_gained_pages) return std::nullopt;
    for (const Entry& entry : entries_of(prefix, held_count, end)) {
      if (!is_of_first_pool(entry) || is_stored(entry)) continue;
      end = entry.end - 1;
      break;
    }
    for (; end >= held_count + least_gained_pages; --end) {
      if (std::ranges::all_of(entries_of(prefix, end - 1, end),
                              [&](const Entry& it) { return is_stored(it); }))
        return end;
    }
    return std::nullopt;
  }

  /// It has every token up to the entry's end, so that no collision of names can give a sequence
  /// the state of another.
  std::string label_of(const Prefix& prefix, const Entry& entry) const {
    std::string label =
        Packet(std::string(format_mark))
            .put(prefix.salt, shelf_sums_[entry.shelf], uint64_t{entry.first}, uint64_t{entry.end})
            .bytes();
    return label.append(
        text_of(std::as_bytes(std::span(prefix.tokens).first(entry.end * page_length))));
  }

  bool load(const Prefix& prefix, const Entry& entry, const Holding& holding, size_t held_count,
            size_t turn) {
    const StateShelf& shelf = shelves_[entry.shelf];
    const Ferry& ferry = ferries_of(shelf).inward[turn];
    if (!folder_.read(entry.name, label_of(prefix, entry),
                      ferry.bytes(shelf.size_bytes(entry.size())), readers_))
      return false;
    // Other sequences may be reading the pages that it held before.
    std::vector<int32_t> numbers(entry.size());
    for (size_t page = std::max(entry.first, held_count); page < entry.end; ++page)
      numbers[page - entry.first] =
          shelf.pool ? holding.tables[*shelf.pool].pages[page] : holding.own;
    ferry.load(shelf, numbers);
    return true;
  }

  /// Unless it is there already, or the device has forgotten it.
  void start_writing(const Wish& wish, const Entry& entry) {
    // What lies further into a prefix counts as older, so that a prefix goes from its end.
    const size_t depth = is_of_first_pool(entry) ? entry.first : wish.keys.size();
    const EntryFolder::Time time = wish.time - std::chrono::microseconds(depth);
    if (!doubted_.contains(entry.name) && folder_.touch(entry.name, time)) return;
    const StateShelf& shelf = shelves_[entry.shelf];
    std::vector<int32_t> numbers;
    for (const Pages::Key& key : std::span(wish.keys).subspan(entry.first, entry.size()))
      numbers.push_back(shelf.pool ? ledger_.find_page(*shelf.pool, key)
                                   : ledger_.find_snapshot(key));
    if (std::ranges::count(numbers, 0) > 0) return;
    const Ferry& ferry = ferries_of(shelf).outward;
    ferry.fetch(shelf, numbers);
    writing_ = std::async(std::launch::async, [this, &ferry, time, name = entry.name,
                                               label = label_of(wish.prefix, entry),
                                               size_bytes = shelf.size_bytes(entry.size())] {
      folder_.write(name, label, ferry.bytes(size_bytes), time);
      return name;
    });
  }

  /// Replies do not depend on the disk, so a failure is told once, until it works again.
  void finish_writing() {
    try {
      doubted_.erase(writing_.get());
      is_failing_ = false;
    } catch (const std::exception& error) {
      if (!std::exchange(is_failing_, true))
        warn("the prefix cache is not being written: {}", error.what());
      wishes_.clear();
    }
  }

  Ledger& ledger_;
  const Model& model_;
  EntryFolder folder_;
  ThreadPool readers_;
  uint64_t fingerprint_;
  std::vector<StateShelf> shelves_;
  std::vector<uint64_t> shelf_sums_;
  std::vector<Ferries> ferries_;  // For each of the model's devices.
  std::set<uint64_t> doubted_;    // These count as absent.
  std::deque<Wish> wishes_;
  bool is_failing_ = false;
  std::future<uint64_t> writing_;  // Last, so that its thread ends before what it uses.
};

}  // namespace

std::unique_ptr<PrefixStore> PrefixStore::open(const EngineOptions& options, const Runner& runner,
                                               Ledger& ledger) {
  if (runner.model().decoder().peers())
    fail("a model that processes divide cannot have a prefix cache on disk");
  return std::make_unique<DiskStore>(options, runner, ledger);
}

}  // namespace ingot
