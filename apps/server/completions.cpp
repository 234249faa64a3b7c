// OpenAI's /v1/completions.

#include "server/choices.h"
#include "server/prompts.h"
#include "server/protocols.h"
#include "text/utf8.h"

namespace ingot::server {
namespace {

constexpr size_t max_prompts = 256;
// OpenAI's. A chat's is whatever the context leaves.
constexpr int64_t default_max_tokens = 16;

class Completion final : public ChoicesAnswer {
 public:
  /// `echoes` has each prompt's text, or is empty.
  Completion(const Service& service, Job job, Body& body, std::vector<std::string> echoes)
      : ChoicesAnswer(service, std::move(job), body,
                      {"cmpl-", "text_completion", "text_completion"}),
        echoes_(std::move(echoes)),
        offsets_(choices().size()) {}

 private:
  size_t prompt_of(size_t index) const { return index / job().replies_per_prompt; }

  Json with_text(size_t index, const std::string& text) const {
    return {{"text", is_new(index) && !echoes_.empty() ? echoes_[prompt_of(index)] + text : text}};
  }

  Json whole_choice(size_t index) override {
    return with_text(index, choices()[index].result->text);
  }

  std::string on_more(size_t index, const std::string& text) override {
    return chunk(index, with_text(index, text));
  }

  std::string on_finish(size_t index) override { return on_more(index, ""); }

  Json scores_of(size_t index, std::span<const TokenScore> scores, bool is_last) override {
    Json lists;
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
      lists[key] = Json::array();
    const auto add = [&](const TokenScore& score, bool is_known = true) {
      const std::string text = spelling(score.chosen);
      Json top = Json::object();
      for (const ScoredToken& token : score.likeliest) {
        // Parts of characters may look alike, and the likeliest of them stays.
        top.emplace(Json::parse(text_of(spelling(token))).get<std::string>(),
                    token.log_probability);
      }
      lists["tokens"].push_back(text);
      lists["token_logprobs"].push_back(is_known ? Json(score.chosen.log_probability) : Json());
      lists["top_logprobs"].push_back(is_known ? top : Json());
      lists["text_offset"].push_back(offsets_[index]);
      offsets_[index] += std::ranges::count_if(text, std::not_fn(is_continuation));
    };
    if (job().scores_prompts && is_new(index)) {
      add({{job().prompts[prompt_of(index)].front()}}, false);
      std::ranges::for_each(prompt_scores(prompt_of(index)), add);
    }
    std::ranges::for_each(scores, add);
    // Evaluation harnesses ask for one token, and drop the last score to get the prompt's.
    if (job().scores_prompts && is_last && choices()[index].result->end_score)
      add(*choices()[index].result->end_score);
    return lists;
  }

  std::vector<std::string> echoes_;
  std::vector<size_t> offsets_;  // In characters.
};

}  // namespace

std::shared_ptr<Answer> read_completion(const Service& service, Body& body) {
  const bool echoes = body["echo"].boolean_or(false);
  std::vector<std::vector<int32_t>> prompts;
  std::vector<std::string> texts;
  for (const JsonValue& input : inputs_of(required(body["prompt"], "a prompt"), max_prompts)) {
    prompts.push_back(read_input(service, input));
    if (echoes)
      texts.push_back(input.is_text() ? input.text() : service.tokenizer.decode(prompts.back()));
  }
  Job job = read_job(service, body, default_max_tokens);
  job.prompts = std::move(prompts);
  if (body["logprobs"].present())
    job.options.log_probabilities = body["logprobs"].integer(0, max_likeliest);
  job.scores_prompts = echoes && job.options.log_probabilities;
  return std::make_shared<Completion>(service, std::move(job), body, std::move(texts));
}

}  // namespace ingot::server
