#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ingot/open_data.h"
#include "ingot/train.h"

// Training by reward (GRPO). The model replies several times to each prompt, and learns to prefer
// the replies that scored above the others.

namespace ingot {

struct Attempt {
  const Prompt& prompt;
  std::string reply;
  bool is_cut = false;  ///< It reached the most tokens, and did not end by itself.
};

/// A finite score for each of a step's attempts.
using Reward = std::function<std::vector<double>(std::span<const Attempt>)>;

// These give 1 or 0. They read what follows any "</think>", without the space around it.

/// For the prompt's answer.
Reward exact_reward();
/// For a match of a regular expression. If that has a group, the first must be the prompt's answer.
Reward pattern_reward(const std::string& expression);
/// For JSON that is valid under the schema. One with keywords that are not enforced is an error.
Reward schema_reward(const std::string& json, const Tokenizer& tokenizer);

/// Runs the file, with no shell and no arguments, for each step. It reads a line of JSON for each
/// attempt, with "record", "reply" and "is_cut", and writes a line with a number for each.
Reward program_reward(const std::filesystem::path& program);

struct ReinforceOptions {
  std::vector<Reward> rewards;    ///< Their scores are added.
  std::string rewards_name = {};  ///< By which a checkpoint knows them.
  int64_t prompts = 8;            ///< In a step, for each process.
  int64_t replies = 8;            ///< To each prompt.
  int64_t max_tokens = 256;       ///< In a reply.
  PolicyOptions policy = {};
};

/// As `train`, and the replies come from the very weights that are trained. Each is a row, so this
/// sets the step's context, accumulation and objective, and lowers its batch to divide the rows. An
/// evaluation has the mean reward of greedy replies as its accuracy, and minus that as its loss.
TrainResult reinforce(const Model& model, const Tokenizer& tokenizer, const Prompts& prompts,
                      const ReinforceOptions& rewarding, const std::filesystem::path& folder,
                      const TrainOptions& options);

}  // namespace ingot
