#include "ingot/reinforce.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/hash.h"
#include "core/philox.h"
#include "reinforce/sampler.h"
#include "train/course.h"
#include "train/data/epochs.h"
#include "train/fields.h"
#include "train/objectives/frozen.h"

namespace ingot {
namespace {

// Dropout and the shuffle draw from the same seed; this last word of the counter keeps them apart.
constexpr uint32_t reply_stream = 0x4E9717E5;
// Replies that are written at once. More fill a GPU better, and need a larger cache.
constexpr int64_t max_sequences = 256;
// As in TRL: it keeps a group whose scores hardly differ from having huge advantages.
constexpr double deviation_floor = 1e-4;

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// How far each of a group's scores is above their mean, in standard deviations.
std::vector<double> advantages_of(std::span<const double> scores) {
  const double mean = mean_of(scores);
  double squares = 0;
  for (const double score : scores) squares += (score - mean) * (score - mean);
  const double deviation = std::sqrt(squares / static_cast<double>(scores.size() - 1));
  std::vector<double> advantages;
  for (const double score : scores)
    advantages.push_back((score - mean) / (deviation + deviation_floor));
  return advantages;
}

/// A row that scores the reply, with the token that ended it.
void append_row(const Prompt& prompt, const Generation& reply, double advantage, int64_t context,
                Batch& batch) {
  std::vector<int32_t> ids = prompt.ids;
  ids.insert(ids.end(), reply.ids.begin(), reply.ids.end());
  if (reply.end_token) ids.push_back(*reply.end_token);
  const size_t end = batch.inputs.size() + context;
  for (size_t i = 1; i < ids.size(); ++i) {
    batch.inputs.push_back(ids[i - 1]);
    batch.targets.push_back(i < prompt.ids.size() ? ignored_target : ids[i]);
  }
  batch.inputs.resize(end, 0);
  batch.targets.resize(end, ignored_target);
  batch.weights.resize(end, static_cast<float>(advantage));
}

int64_t longest_of(const std::vector<Prompt>& prompts) {
  int64_t longest = 0;
  for (const Prompt& prompt : prompts) longest = std::max(longest, std::ssize(prompt.ids));
  return longest;
}

class RewardCourse final : public Course {
 public:
  RewardCourse(const Model& model, const Tokenizer& tokenizer, const Prompts& prompts,
               const ReinforceOptions& rewarding, const TrainOptions& options)
      : model_(model),
        prompts_(prompts),
        rewarding_(rewarding),
        options_(options),
        group_(options.step.group ? options.step.group : ProcessGroup::alone()),
        sampler_(model, tokenizer, engine_options()),
        usual_(options.chat_template ? for_chat(*options.chat_template, tokenizer)
                                     : GenerateOptions()) {
    usual_.max_tokens = rewarding.max_tokens;
  }

  Metadata settings() const override {
    std::string hashes;
    for (const auto* part : {&prompts_.training, &prompts_.validation}) {
      for (const Prompt& it : *part)
        hashes += fmt::format("{:x} {:?},", stable_hash(std::as_bytes(std::span(it.ids))),
                              it.answer.value_or(""));
    }
    return {{"--data", fmt::format("of {} prompts (hash {:016x})", prompts_.training.size(),
                                   stable_hash(bytes_of(hashes)))},
            {"--reward", fmt::format("{:?}", rewarding_.rewards_name)},
            {"--replies", std::to_string(rewarding_.replies)},
            {"--max-tokens", std::to_string(rewarding_.max_tokens)}};
  }

  bool has_turns() const override { return true; }

  Lesson lesson(int64_t step) override {
    std::vector<Request> requests;
    const auto [rank, process_count] = options_.step.share();
    for (int64_t i = 0; i < rewarding_.prompts; ++i) {
      const int64_t place = (step * process_count + rank) * rewarding_.prompts + i;
      const Prompt& prompt =
          prompts_
              .training[item_in_epochs(place, std::ssize(prompts_.training), options_.step.seed)];
      for (int64_t reply = 0; reply < rewarding_.replies; ++reply)
        requests.push_back({&prompt, sampling(place, reply)});
    }
    // Scoring a token brings all its logits to the host, so one reply stands for the rest.
    requests[0].options.log_probabilities = 0;
    const std::vector<Generation> replies = write(requests);
    const std::vector<double> scores = score(requests, replies);

    Lesson lesson;
    for (size_t first = 0; first < replies.size(); first += rewarding_.replies) {
      for (size_t i = first; const double advantage :
                             advantages_of(std::span(scores).subspan(first, rewarding_.replies))) {
        append_row(*requests[i].prompt, replies[i], advantage, options_.step.context, lesson.batch);
        ++i;
      }
    }
    const auto token_count =
        static_cast<double>(Objective().count(lesson.batch, 0, lesson.batch.targets.size()));
    std::array means{mean_of(scores), token_count / static_cast<double>(replies.size()),
                     gap_of(*requests[0].prompt, replies[0])};
    group_->sum(means);
    lesson.measures = {{"reward", means[0] / process_count},
                       {"reply_tokens", means[1] / process_count},
                       {"log_probability_gap", means[2] / process_count}};
    return lesson;
  }

  Evaluation validate() override {
    const auto count = std::ssize(prompts_.validation);
    const int64_t most = options_.evaluation_tokens;
    const int64_t taken =
        most == 0 ? count : std::clamp<int64_t>(most / rewarding_.max_tokens, 1, count);
    const Share share = options_.step.share();
    std::vector<Request> requests;
    for (int64_t i = share.begin(taken); i < share.end(taken); ++i) {
      requests.push_back({&prompts_.validation[i * count / taken], usual_});
      requests.back().options.sampling.temperature = 0;
    }
    const std::vector<double> scores = score(requests, write(requests));
    std::array total{std::accumulate(scores.begin(), scores.end(), 0.0)};
    group_->sum(total);
    const double mean = total[0] / static_cast<double>(taken);
    return {0 - mean, mean, taken};
  }

 private:
  struct Request {
    const Prompt* prompt;
    GenerateOptions options;
  };

  /// A group holds its prompt once, apart from the page in which each reply starts.
  EngineOptions engine_options() const {
    constexpr int64_t spare_tokens = 64;
    const int64_t sequences = std::min(rewarding_.prompts * rewarding_.replies, max_sequences);
    const int64_t context = std::max(options_.step.context + 1,
                                     longest_of(prompts_.validation) + rewarding_.max_tokens);
    return {.sequences = sequences,
            .context = std::min(context, model_.config().context),
            .cache_tokens = (sequences / rewarding_.replies + 1) * context +
                            sequences * (rewarding_.max_tokens + spare_tokens)};
  }

  GenerateOptions sampling(int64_t place, int64_t reply) const {
    const PhiloxWords words = philox(
        options_.step.seed, {low_word(place), high_word(place), low_word(reply), reply_stream});
    GenerateOptions options = usual_;
    options.sampling = {.temperature = rewarding_.policy.temperature,
                        .seed = uint64_t{words[0]} << 32 | words[1]};
    return options;
  }

  std::vector<Generation> write(const std::vector<Request>& requests) {
    sampler_.refresh();
    std::vector<Generation> replies(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
      sampler_.submit(requests[i].prompt->ids, requests[i].options,
                      [&replies, i](Generation done) { replies[i] = std::move(done); });
    }
    sampler_.finish();
    for (const Generation& reply : replies) {
      if (reply.stop_reason == StopReason::failure) throw Error(reply.failure);
    }
    return replies;
  }

  std::vector<double> score(const std::vector<Request>& requests,
                            const std::vector<Generation>& replies) const {
    std::vector<Attempt> attempts;
    attempts.reserve(replies.size());
    for (size_t i = 0; i < replies.size(); ++i)
      attempts.push_back(
          {*requests[i].prompt, replies[i].text, replies[i].stop_reason == StopReason::length});
    std::vector<double> totals(attempts.size());
    for (const Reward& reward : rewarding_.rewards) {
      const std::vector<double> scores = reward(attempts);
      if (scores.size() != attempts.size())
        fail("a reward gave {} scores for {} replies", scores.size(), attempts.size());
      for (size_t i = 0; i < scores.size(); ++i) {
        if (!std::isfinite(scores[i]))
          fail("a reward gave {} to the reply {:.200?}", scores[i], attempts[i].reply);
        totals[i] += scores[i];
      }
    }
    return totals;
  }

  /// The mean distance between what the sampler and the trainer take a token's log-probability for.
  double gap_of(const Prompt& prompt, const Generation& reply) const {
    Batch row;
    append_row(prompt, reply, 0, options_.step.context, row);
    const Fields fields = make_fields(model_, {1, options_.step.context}, options_.step);
    write_fields(model_, row, fields);
    const std::vector<float> own = frozen_log_probabilities(model_, fields).to_floats();
    std::vector<TokenScore> sampled = reply.scores;
    if (reply.end_score) sampled.push_back(*reply.end_score);
    std::vector<double> gaps(sampled.size());
    for (size_t i = 0; i < sampled.size(); ++i)
      gaps[i] = std::abs(own[prompt.ids.size() - 1 + i] - sampled[i].chosen.log_probability);
    return mean_of(gaps);
  }

  const Model& model_;
  const Prompts& prompts_;
  const ReinforceOptions& rewarding_;
  const TrainOptions& options_;
  std::shared_ptr<ProcessGroup> group_;
  Sampler sampler_;
  GenerateOptions usual_;
};

void check(const Model& model, const Prompts& prompts, const ReinforceOptions& rewarding) {
  if (rewarding.rewards.empty()) fail("GRPO needs a reward");
  if (rewarding.prompts < 1 || rewarding.replies < 2 || rewarding.max_tokens < 1)
    fail("a step of GRPO needs at least 1 prompt, and 2 replies of 1 token to it");
  for (const auto* part : {&prompts.training, &prompts.validation}) {
    if (part->empty()) fail("GRPO needs prompts to train on, and to validate on");
    for (const Prompt& prompt : *part) {
      model.check_ids(prompt.ids);
      if (prompt.ids.empty()) fail("a prompt has no tokens: {:.200}", prompt.record);
      if (std::ssize(prompt.ids) + rewarding.max_tokens <= model.config().context) continue;
      fail(
          "a prompt of {} tokens and a reply of {} do not fit the model's context of {}. Use a "
          "smaller --max-tokens. The record is {:.200}",
          prompt.ids.size(), rewarding.max_tokens, model.config().context, prompt.record);
    }
  }
}

}  // namespace

TrainResult reinforce(const Model& model, const Tokenizer& tokenizer, const Prompts& prompts,
                      const ReinforceOptions& rewarding, const std::filesystem::path& folder,
                      const TrainOptions& options) {
  check(model, prompts, rewarding);
  TrainOptions own = options;
  StepOptions& step = own.step;
  const int64_t row_count = rewarding.prompts * rewarding.replies;
  step.batch = std::clamp<int64_t>(step.batch, 1, row_count);
  while (row_count % step.batch != 0) --step.batch;
  step.accumulate = row_count / step.batch;
  // The last token is only ever a target.
  step.context = longest_of(prompts.training) + rewarding.max_tokens - 1;
  step.packed = false;
  step.objective = policy_objective(rewarding.policy);
  RewardCourse course(model, tokenizer, prompts, rewarding, own);
  return follow_course(model, tokenizer, course, folder, own);
}

}  // namespace ingot
