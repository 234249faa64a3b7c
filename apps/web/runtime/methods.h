#pragma once

#include "ingot/embed.h"
#include "ingot/model.h"
#include "ingot/tokenizer.h"
#include "runtime/call.h"

// What a page can ask for. module/ingot.d.ts describes the options and the results.

namespace ingot::web {

/// What a call is about.
struct Subject {
  Model model;
  Tokenizer tokenizer;
  std::optional<Embedder> embedder = {};  ///< If the model was made for that.
};

Subject load(const Device& device, const Call& call);
Subject train(const Device& device, const Call& call);

Value generate(const Subject& subject, const Call& call);
Value embed(const Subject& subject, const Call& call);
Value surprise(const Subject& subject, const Call& call);
Value attention(const Subject& subject, const Call& call);
Value layer_states(const Subject& subject, const Call& call);
/// Writes into the current folder, where the worker collects the files.
Value save(const Subject& subject, const Call& call);

}  // namespace ingot::web
