#pragma once

#include "ingot/model.h"
#include "ingot/tokenizer.h"
#include "runtime/call.h"

// What a page can ask for. module/ingot.d.ts describes the options and the results.

namespace ingot::web {

struct TextModel {
  Model model;
  Tokenizer tokenizer;
};

TextModel load(const Device& device, const Call& call);
TextModel train(const Device& device, const Call& call);

Value generate(const TextModel& subject, const Call& call);
Value surprise(const TextModel& subject, const Call& call);
Value attention(const TextModel& subject, const Call& call);
Value layer_states(const TextModel& subject, const Call& call);
/// Writes into the current folder, where the worker collects the files.
Value save(const TextModel& subject, const Call& call);

}  // namespace ingot::web
