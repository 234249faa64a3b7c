#include "server/answer.h"

#include <fmt/format.h>

#include <random>

namespace ingot::server {
namespace {

// How soon a client that has left is noticed while its reply makes no progress.
constexpr std::chrono::milliseconds patience(100);

/// Nine letters and digits, which is what the strictest templates want of a call's id.
std::string random_id() {
  std::random_device random;
  return fmt::format("{:09x}", (uint64_t{random()} << 32 | random()) >> 28);
}

}  // namespace

void require_wanted(bool is_abandoned) {
  if (is_abandoned) throw ApiError(400, "abandoned", "the client has closed its connection");
}

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Response json_response(const Json& json) { return {.body = text_of(json)}; }

std::string named_event(const Json& json) {
  return fmt::format("event: {}\ndata: {}\n\n", json["type"].get<std::string>(), text_of(json));
}

void compute(Worker& worker, const std::function<bool()>& is_abandoned, const char* code,
             const std::function<void()>& work) {
  worker.call([&] {
    require_wanted(is_abandoned());
    try {
      work();
    } catch (const Error& error) {
      throw ApiError(500, code, error.what());
    }
  });
}

Answer::Answer(const Service& service, Job job)
    : service_(service),
      job_(std::move(job)),
      choices_(job_.prompts.size() * job_.replies_per_prompt),
      id_(random_id() + random_id()) {}

Response Answer::respond(Worker& worker, const Model& model,
                         const std::function<bool()>& is_abandoned) {
  if (job_.scores_prompts && !job_.options.adapter.empty())
    throw Error(
        "a prompt's own log-probabilities are for the base model alone, and not for an adapter");
  std::vector<Order> orders;
  for (size_t i = 0; i < choices_.size(); ++i) {
    orders.push_back({job_.prompts[i / job_.replies_per_prompt], job_.options});
    orders.back().options.sampling.seed += i % job_.replies_per_prompt;
  }
  channel_ = worker.submit(std::move(orders));
  for (size_t i = 0; job_.scores_prompts && i < job_.prompts.size(); ++i) {
    compute(worker, is_abandoned, "scoring_failed", [&] {
      prompt_scores_.push_back(score_tokens(model, service_.tokenizer, job_.prompts[i],
                                            *job_.options.log_probabilities));
    });
  }
  if (job_.streams) {
    return {.content_type = "text/event-stream",
            .stream = [self = shared_from_this()](const Send& send) { self->stream(send); },
            .headers = job_.headers};
  }
  for (std::string none; !is_done();) {
    receive(none);
    // A server that stops shuts its sockets, which looks the same as a client that has left.
    require_wanted(!is_done() && is_abandoned() && !channel_->is_cut_off);
  }
  return {.body = text_of(whole()), .headers = job_.headers};
}

void Answer::stream(const Send& send) {
  std::string events = on_start();
  try {
    while (!is_done()) {
      if (!send(std::exchange(events, {}))) return;
      receive(events);
    }
    events += on_end();
  } catch (const ApiError& error) {
    failure_code_ = error.code;
    events += on_error(error);
  }
  send(events);
}

bool Answer::is_done() const {
  return std::ranges::all_of(choices_, [](const Choice& it) { return it.result.has_value(); });
}

void Answer::receive(std::string& events) {
  std::vector<Progress> news = channel_->take(patience);
  for (size_t i = 0; i < news.size(); ++i) {
    auto& [pieces, scores, result] = news[i];
    if (result && result->stop_reason == StopReason::failure) {
      if (channel_->is_cut_off) throw ApiError(503, "stopping", result->failure);
      throw ApiError(500, "generation_failed", result->failure);
    }
    if (!since_first_output_ && (!pieces.empty() || result)) since_first_output_.emplace();
    std::ranges::move(scores, std::back_inserter(choices_[i].scores));
    for (const ReplyEvent& piece : pieces) take(i, piece, events);
    if (!result) continue;
    choices_[i].result = std::move(result);
    if (job_.streams && !choices_[i].blocks.empty()) events += on_close(i);
    if (job_.streams) events += on_finish(i);
  }
}

void Answer::take(size_t index, const ReplyEvent& event, std::string& events) {
  std::vector<Block>& blocks = choices_[index].blocks;
  const bool is_call = event.kind == Kind::call;
  if (event.kind != Kind::arguments &&
      (is_call || blocks.empty() || blocks.back().kind != event.kind)) {
    if (job_.streams && !blocks.empty()) events += on_close(index);
    const bool has_own_id =
        !event.id.empty() && std::ranges::count(blocks, event.id, &Block::id) == 0;
    blocks.push_back(
        {event.kind, "", is_call ? event.text : "", has_own_id ? event.id : random_id()});
    if (job_.streams) events += on_open(index);
  }
  if (is_call) return;
  blocks.back().text += event.text;
  if (job_.streams) events += on_more(index, event.text);
}

Usage Answer::usage() const {
  Usage usage;
  for (const std::vector<int32_t>& prompt : job_.prompts) usage.prompt_tokens += std::ssize(prompt);
  for (size_t i = 0; i < choices_.size(); ++i) {
    const std::optional<Generation>& result = choices_[i].result;
    if (!result) continue;
    usage.cached_tokens += i % job_.replies_per_prompt == 0 ? result->reused_tokens : 0;
    usage.written_tokens += std::ssize(result->ids);
    usage.reasoning_tokens += result->reasoning_tokens;
  }
  return usage;
}

}  // namespace ingot::server
