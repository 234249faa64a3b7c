#include "generate/run.h"

#include <tuple>

namespace ingot {
namespace {

template <typename Run>
auto sent_members(Run& run) {
  return std::tie(run.sequence, run.past, run.ids, run.source, run.destination, run.adapter,
                  run.draws, run.next_id, run.wants_guess);
}

}  // namespace

void put_runs(Packet& packet, std::span<const SequenceRun> runs) {
  packet.put(runs.size());
  for (const SequenceRun& run : runs) {
    std::apply([&](const auto&... members) { packet.put(members...); }, sent_members(run));
    packet.put(run.new_pages.size());
    for (const auto& [pool, first, numbers] : run.new_pages) packet.put(pool, first, numbers);
  }
}

std::vector<SequenceRun> take_runs(Packet& packet) {
  std::vector<SequenceRun> runs(packet.take<size_t>());
  for (SequenceRun& run : runs) {
    std::apply([&](auto&... members) { packet.take(members...); }, sent_members(run));
    run.new_pages.resize(packet.take<size_t>());
    for (auto& [pool, first, numbers] : run.new_pages) packet.take(pool, first, numbers);
  }
  return runs;
}

}  // namespace ingot
