#include <map>

#include "generate/runner.h"
#include "ingot/placement.h"
#include "model/decoder.h"
#include "model/split.h"
#include "ops/collective/peers.h"

namespace ingot {

void follow(const Model& model) {
  const std::shared_ptr<Peers>& peers = model.decoder().peers();
  if (!peers || peers->rank() == 0)
    fail("only a process that divides a model with others, and is not the first, can follow");
  std::map<Runner::Id, Runner> runners;
  while (true) {
    Packet packet = peers->listen();
    switch (packet.take<Cue>()) {
      case Cue::end: return;
      case Cue::whole_pass: follow_pass(model, packet); break;
      case Cue::open_runner: {
        const auto id = packet.take<Runner::Id>();
        const auto options = packet.take<Runner::Options>();
        runners.try_emplace(id, model, options, packet.take<Runner::Tuning>());
        break;
      }
      case Cue::close_runner: runners.erase(packet.take<Runner::Id>()); break;
      case Cue::capture: runners.at(packet.take<Runner::Id>()).capture_usual_passes(); break;
      case Cue::step: {
        Runner& runner = runners.at(packet.take<Runner::Id>());
        // What it draws gives way to the first process's tokens, so it needs no masks.
        runner.run(take_runs(packet), [] {});
        break;
      }
    }
  }
}

}  // namespace ingot
