#include "objective_flags.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "generation.h"
#include "ingot/contrastive.h"
#include "ingot/text_model.h"

namespace ingot::cli {
namespace {

constexpr const char* reward_form = "exact|pattern:REGEX|schema:FILE|program:FILE";

Reward open_reward(const std::string& name, const Tokenizer& tokenizer) {
  if (name == "exact") return exact_reward();
  const std::string rest = name.substr(name.find(':') + 1);
  if (name.starts_with("pattern:")) return pattern_reward(rest);
  if (name.starts_with("schema:")) return schema_reward(read_text(rest), tokenizer);
  if (name.starts_with("program:")) return program_reward(rest);
  reject_value("--reward", reward_form, name);
}

}  // namespace

Flags ObjectiveFlags::only_for(std::vector<Kind> kinds, const char* names, Flags flags) const {
  return watched(std::move(flags),
                 [this, names, kinds = std::move(kinds)](const std::string& name) {
                   if (std::ranges::count(kinds, kind_) == 0)
                     throw UsageError(fmt::format("{} needs --objective {}", name, names));
                 });
}

Flags ObjectiveFlags::flags() {
  using enum Kind;
  const Flag beta{"--beta", "X",
                  "How closely to keep to the model as it was (default: 0.1 for dpo, 0 for grpo)",
                  [this](const std::string& value) {
                    beta_ = static_cast<float>(parse_number("--beta", value, 0, unbounded));
                  }};
  const Flag reward{"--reward", reward_form, "What scores a reply; several are added",
                    [this](const std::string& name) { reward_names_.push_back(name); }};
  return Flags{choice_flag<Kind>("--objective", kind_,
                                 {{"sft", next_token},
                                  {"dpo", dpo},
                                  {"distill", distill},
                                  {"grpo", grpo},
                                  {"contrastive", contrastive}},
                                 "Learn the next token (the default), preferences, a teacher's "
                                 "predictions, by reward, or to embed matching texts alike")} +
         only_for({dpo, grpo}, "dpo or grpo", {beta}) +
         only_for({distill, grpo, contrastive}, "distill or grpo, or contrastive",
                  watched({number_flag("--temperature", temperature_, unbounded,
                                       "Divides the logits (default: 1), or the cosines (0.05)")},
                          [this](const std::string&) { has_temperature_ = true; })) +
         only_for({distill}, "distill",
                  {only_once(
                      text_flag("--teacher", "MODEL", teacher_name_, "The model to learn from"))}) +
         only_for(
             {grpo}, "grpo",
             {repeatable(reward),
              count_flag("--prompts", rewarding_.prompts, 1, "In a step (default: 8)"),
              count_flag("--replies", rewarding_.replies, 2, "To each prompt (default: 8)"),
              count_flag("--max-tokens", rewarding_.max_tokens, 1, "In a reply (default: 256)")});
}

RecordUse ObjectiveFlags::record_use() const {
  if (kind_ == Kind::dpo) return RecordUse::preferences;
  if (kind_ == Kind::contrastive) return RecordUse::matches;
  return kind_ == Kind::grpo ? RecordUse::prompts : RecordUse::examples;
}

bool ObjectiveFlags::needs_reference() const {
  return kind_ == Kind::dpo || (kind_ == Kind::grpo && beta_ > 0);
}

void ObjectiveFlags::check() const {
  if (kind_ == Kind::distill && teacher_name_.empty())
    throw UsageError("--objective distill needs --teacher");
  if (kind_ == Kind::grpo && reward_names_.empty())
    throw UsageError("--objective grpo needs --reward");
}

void ObjectiveFlags::open(const OpenedData& data) {
  if (kind_ == Kind::distill)
    require_shared_tokens(data.tokenizer, teacher_.emplace(open_source(teacher_name_)), "teacher");
  for (const std::string& name : reward_names_) {
    const Reward& reward = rewarding_.rewards.emplace_back(open_reward(name, data.tokenizer));
    if (name != "exact" && !name.starts_with("pattern:")) continue;
    // A record without an answer would otherwise end the run when its turn comes.
    for (const auto* part : {&data.prompts.training, &data.prompts.validation}) {
      for (const Prompt& prompt : *part) reward(std::vector<Attempt>{{prompt}});
    }
  }
}

std::shared_ptr<const Objective> ObjectiveFlags::make(
    const Model& model, const std::optional<Model>& reference,
    const std::optional<EmbeddingRules>& embedding) const {
  if (kind_ == Kind::contrastive) {
    const Embedder embedder(model, embedding.value());
    return has_temperature_ ? contrastive_objective(embedder, 1 / temperature_)
                            : contrastive_objective(embedder);
  }
  if (kind_ == Kind::dpo)
    return beta_ ? preference_objective(reference.value(), *beta_)
                 : preference_objective(reference.value());
  if (!teacher_) return nullptr;
  return distillation_objective(
      load_model(*teacher_, model.device(), {.dtype = model.dtype(), .trainable = false}),
      temperature_);
}

ReinforceOptions ObjectiveFlags::rewarding(const std::optional<Model>& reference) const {
  ReinforceOptions options = rewarding_;
  options.rewards_name = fmt::to_string(fmt::join(reward_names_, " + "));
  options.policy = {temperature_, beta_.value_or(0), reference};
  return options;
}

}  // namespace ingot::cli
