#include "generation.h"

#include <fmt/format.h>

#include <array>
#include <iostream>
#include <random>

#include "command.h"
#include "core/error.h"
#include "core/terminal.h"
#include "formats/text_file.h"
#include "ingot/open_data.h"
#include "ingot/text_model.h"
#include "text/grammar/schema.h"
#include "text/utf8.h"

namespace ingot::cli {
namespace {

constexpr float default_temperature = 0.8F;

Flag optional_number_flag(const std::string& name, std::optional<float>& target, double most,
                          std::string help) {
  return {name, "X", std::move(help), [=, &target](const std::string& value) {
            target = static_cast<float>(parse_number(name, value, 0, most));
          }};
}

Flag penalty_flag(const std::string& name, float& target, std::string help) {
  return {name, "X", std::move(help), [=, &target](const std::string& value) {
            target = static_cast<float>(parse_number(name, value, -2, 2));
          }};
}

}  // namespace

EngineFlags::EngineFlags(EngineOptions& options, double memory_share) : options_(options) {
  options.memory_share = memory_share;
}

Flags EngineFlags::flags() {
  Flags flags{
      count_flag("--context", options_.context, 1, "Most tokens in a prompt and its reply"),
      choice_flag<CacheType>(
          "--cache", options_.cache,
          {{"f16", CacheType::f16}, {"q8", CacheType::q8}, {"fp8", CacheType::fp8}},
          "The KV cache's type (default: f16, or f32 when computing in it)"),
      only_once(
          text_flag("--draft", "MODEL|self", draft_name_,
                    "Guess ahead with a smaller model, or with the model's multi-token head")),
      count_flag("--speculate", options_.speculate, 0,
                 "Guess this many tokens: a draft's (default: 4), or from repeats in the text"),
      only_once({"--prefix-cache", "DIR", "Also keep prompts' state in this folder, for later runs",
                 [this](const std::string& value) {
                   if (value.empty()) reject_value("--prefix-cache", "a folder", value);
                   options_.prefix_cache = value;
                 }}),
      {"--prefix-cache-size", "GIB", "The most that it may hold (default: 32)",
       [this](const std::string& value) {
         if (options_.prefix_cache.empty())
           throw UsageError("--prefix-cache-size needs --prefix-cache");
         options_.prefix_cache_bytes =
             static_cast<uint64_t>(parse_number("--prefix-cache-size", value, 0.001, 1e6) * 0x1p30);
       }}};
  if (options_.memory_share == 0) return flags;
  return flags + Flags{{"--memory-share", "X",
                        "Of the free memory, for the cache and the steps (default: 0.9)",
                        [this](const std::string& value) {
                          options_.memory_share = parse_number("--memory-share", value, 0.01, 1);
                        }}};
}

Model EngineFlags::load(const CommonOptions& common, const ModelSource& source) {
  if (draft_name_ == "self" && options_.speculate > 1)
    throw UsageError("a multi-token head makes one guess, so leave out --speculate");
  if (common.group && !options_.prefix_cache.empty())
    throw UsageError("--prefix-cache and --tensor-parallel exclude each other");
  const std::vector<Device> devices = common.open_devices();
  const bool has_head = draft_name_ == "self";
  // The draft comes first, so that the model is fitted to what it leaves.
  if (!draft_name_.empty() && !has_head) {
    draft_ = open_source(draft_name_);
    options_.draft = load_model(*draft_, devices.front(),
                                {.dtype = common.dtype_for(devices.front()), .trainable = false});
  }
  options_.memory_bytes = common.memory_bytes;
  return common.load_placed(source, devices, {options_, has_head});
}

void EngineFlags::check_draft(const Tokenizer& own) const {
  if (draft_) require_shared_tokens(own, *draft_, "draft");
}

Flag parse_special_flag(bool& target) {
  return switch_flag("--parse-special", target,
                     "Read control tokens that users' and tools' messages spell as those tokens");
}

Flags ChatFlags::flags() {
  std::vector<std::pair<std::string, std::string>> efforts;
  for (const char* name : {"none", "minimal", "low", "medium", "high"})
    efforts.emplace_back(name, name);
  return {only_once(text_flag("--chat-template", "FILE", template_path_,
                              "Jinja to use in place of the model's own")),
          parse_special_flag(request.options.parse_special),
          choice_flag<bool>("--reasoning", request.inlines_reasoning,
                            {{"apart", false}, {"inline", true}},
                            "Whether reasoning is told from the answer (default: apart)"),
          choice_flag("--reasoning-effort", request.reasoning_effort, efforts,
                      "How long to reason (default: the model's own way)"),
          count_flag("--reasoning-budget", request.reasoning_budget, 0,
                     "Close the reasoning after this many tokens")};
}

std::optional<ChatTemplate> ChatFlags::find_template(const CommonOptions& common,
                                                     const ModelSource& source) const {
  if (!template_path_.empty()) return ChatTemplate::read(template_path_, source);
  return ChatTemplate::find(source, common.adapter());
}

std::string read_prompt(const std::string& path) {
  if (path != "-") return read_text(path);
  std::string bytes;
  for (std::array<char, 1 << 16> piece{}; std::cin.read(piece.data(), piece.size()).gcount() > 0;) {
    bytes.append(piece.data(), static_cast<size_t>(std::cin.gcount()));
    if (bytes.size() > max_text_file_bytes)
      fail("stdin has over {}", format_bytes(max_text_file_bytes));
  }
  if (!is_utf16(bytes)) require_utf8(bytes, "stdin");
  return to_plain_text(bytes, "stdin");
}

GenerationFlags::GenerationFlags(int64_t max_tokens)
    : options_{.max_tokens = max_tokens,
               .sampling = {.temperature = default_temperature, .seed = std::random_device()()}} {}

Flags GenerationFlags::flags() {
  return {
      count_flag("-n,--max-tokens", options_.max_tokens, 0,
                 fmt::format("Most new tokens (default: {})", options_.max_tokens)),
      optional_number_flag("--temperature", sampling_.temperature, unbounded,
                           "0 is greedy (default: the model's, else 0.8)"),
      count_flag("--top-k", sampling_.top_k, 0, "Keep this many likeliest tokens; 0 keeps all"),
      optional_number_flag("--top-p", sampling_.top_p, 1,
                           "Keep the fewest with this much probability"),
      optional_number_flag("--min-p", sampling_.min_p, 1,
                           "Keep those this likely, relative to the first"),
      optional_number_flag("--repetition-penalty", sampling_.repetition_penalty, unbounded,
                           "Above 1, makes tokens of the prompt and reply less likely"),
      penalty_flag("--frequency-penalty", options_.sampling.frequency_penalty,
                   "Lowers a logit for each time that the reply has its token"),
      penalty_flag("--presence-penalty", options_.sampling.presence_penalty,
                   "Lowers a logit once if the reply has its token"),
      seed_flag(options_.sampling.seed, "Makes sampling repeatable (default: a new one each time)"),
      repeatable({"--stop", "TEXT", "End just before this text; may be repeated",
                  [this](const std::string& text) {
                    if (text.empty()) reject_value("--stop", "some text", text);
                    options_.stop.push_back(text);
                  }}),
      only_once({"--grammar", "FILE", "Keep the reply to this GBNF grammar",
                 [this](const std::string& path) {
                   options_.grammar = Grammar::from_gbnf(read_text(path));
                 }}),
      only_once({"--json-schema", "FILE", "Keep the reply to JSON that is valid under this schema",
                 [this](const std::string& path) {
                   if (options_.grammar)
                     throw UsageError("--grammar and --json-schema exclude each other");
                   options_.grammar = Grammar::from_json_schema(read_text(path));
                   if (!options_.grammar->unenforced().empty())
                     warn("{}", grammar::describe(options_.grammar->unenforced()));
                 }}),
      switch_flag("--context-shift", options_.context_shift,
                  "When the context is full, forget its older half and carry on"),
  };
}

GenerateOptions GenerationFlags::options_for(const ModelConfig& config) const {
  GenerateOptions options = options_;
  options.sampling =
      recommended_sampling({.sampling = sampling_}, recommended_sampling(config, options.sampling));
  // GPT-2's contexts are so short that a text is expected to outgrow them.
  if (!config.rope) options.context_shift = true;
  return options;
}

std::string_view name_of(StopReason reason) {
  switch (reason) {
    case StopReason::length: return "length";
    case StopReason::end_token: return "eos";
    case StopReason::stop_string: return "stop";
    case StopReason::cancelled: return "cancelled";
    case StopReason::failure: return "failure";
  }
  return {};
}

}  // namespace ingot::cli
