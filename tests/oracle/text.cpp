// Gives test_text*.py the parts of the text API that the program does not show. Each line of input
// is a JSON request, and each line of output is its result or its error.

#include <iostream>
#include <random>
#include <utility>

#include "generate/reply.h"
#include "ingot/chat_format.h"
#include "ingot/error.h"
#include "ingot/tool_calls.h"
#include "text/gguf_vocabulary.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace {

using namespace ingot;
using jinja::Dict;
using jinja::List;
using jinja::Value;

Value list_of(const auto& items) { return List(items.begin(), items.end()); }

std::string json_or_empty(const Value& value) { return value.is_absent() ? "" : to_json(value); }

Value tokenize(const Value& request) {
  const Tokenizer tokenizer = Tokenizer::load(request["model"].string());
  List results;
  for (const Value& item : request["texts"].list()) {
    const std::string& text = item.string();
    std::vector<int32_t> by_parts;
    size_t part_count = 0;
    for (size_t begin = 0; part_count == 0 || begin < text.size(); ++part_count) {
      const size_t end = tokenizer.next_cut(text, begin + 1);
      for (const int32_t id : tokenizer.encode_part(text, begin, end)) by_parts.push_back(id);
      begin = end;
    }
    const std::vector<int32_t> bare = tokenizer.encode(text, {.add_special_tokens = false});
    results.emplace_back(Dict{{"ids", list_of(tokenizer.encode(text))},
                              {"bare", list_of(bare)},
                              {"by_parts", list_of(by_parts)},
                              {"part_count", part_count},
                              {"decoded", tokenizer.decode(bare)}});
  }
  return results;
}

/// Writes the tokenizer and the template to a GGUF with no tensors, or to a folder.
Value convert(const Value& request) {
  const ModelSource source = request["model"].string();
  const Tokenizer tokenizer = Tokenizer::load(source);
  const std::optional<ChatTemplate> chat = ChatTemplate::find(source);
  const std::string out = request["out"].string();
  if (out.ends_with(".gguf")) {
    GgufMetadata metadata;
    metadata.set_text("general.architecture", "llama");
    write_vocabulary(tokenizer, chat, tokenizer.vocabulary_size() + 7, metadata);
    write_gguf(out, metadata, {}, {});
  } else {
    tokenizer.save(out);
    if (chat) chat->save(out);
  }
  return tokenizer.vocabulary_size();
}

ChatTemplate template_of(const Value& request) {
  if (request["template"].is_absent()) return ChatTemplate::load(request["model"].string());
  return ChatTemplate(request["template"].string(), {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
}

ChatOptions options_of(const Value& request) {
  return {.add_generation_prompt = request["add_generation_prompt"].is_true(),
          .tools = json_or_empty(request["tools"]),
          .variables = json_or_empty(request["variables"]),
          .continue_final_message = request["continue_final_message"].is_true()};
}

Value render(const Value& request) {
  return template_of(request).render_json(to_json(request["messages"]), options_of(request));
}

/// What the assistant wrote: by turn or, given a model, as the tokens that are marked.
Value mark(const Value& request) {
  const MarkedChat chat =
      template_of(request).mark_json(to_json(request["messages"]), options_of(request));
  List parts;
  if (request["model"].is_absent()) {
    for (const auto& [begin, end] : chat.assistant_ranges)
      parts.emplace_back(chat.text.substr(begin, end - begin));
    return parts;
  }
  const auto [ids, by_assistant] = encode_chat(Tokenizer::load(request["model"].string()), chat);
  for (size_t index = 0; index < ids.size(); ++index) {
    if (by_assistant[index]) parts.emplace_back(ids[index]);
  }
  return parts;
}

ToolCallFormat format_of(const Value& request) {
  const std::optional<ToolCallFormat> format = ToolCallFormat::detect(template_of(request));
  if (!format) throw Error("the template has no tool calls");
  return *format;
}

Value parse(const Value& request) {
  const ToolCallFormat format = format_of(request);
  const std::string_view reply = request["reply"].string();
  const ParsedReply parsed = format.parse(reply);
  List calls;
  for (const ToolCall& call : parsed.calls) {
    calls.emplace_back(
        Dict{{"name", call.name}, {"arguments", jinja::parse_json(call.arguments, "arguments")}});
  }
  List streamable;
  for (size_t size = 0; size <= reply.size(); ++size)
    streamable.emplace_back(format.streamable_size(reply.substr(0, size)));
  return Dict{{"content", parsed.content}, {"calls", calls}, {"streamable", streamable}};
}

Grammar grammar_of(const Value& request, const Tokenizer& tokenizer) {
  if (request["tools"].is_absent()) return Grammar::from_json_schema(to_json(request["schema"]));
  return format_of(request).grammar(to_json(request["tools"]), tokenizer,
                                    {request["name"].to_string(), request["several"].is_true()});
}

bool allows(std::span<const uint32_t> mask, int32_t id) {
  return (mask[id / 32] >> (id % 32) & 1) != 0;
}

/// -1 if there is none.
int32_t random_token(std::span<const uint32_t> mask, const Tokenizer& tokenizer,
                     std::mt19937& random) {
  std::vector<int32_t> allowed;
  std::vector<int32_t> closing;
  for (int32_t id = 0; id < tokenizer.vocabulary_size(); ++id) {
    if (!allows(mask, id)) continue;
    allowed.push_back(id);
    if (tokenizer.token_bytes(id).find_first_of("\"']}<") != std::string::npos)
      closing.push_back(id);
  }
  if (allowed.empty()) return -1;
  // Left to chance, strings would run to hundreds of tokens.
  const std::vector<int32_t>& pool = !closing.empty() && random() % 4 == 0 ? closing : allowed;
  return pool[random() % pool.size()];
}

/// The bytes of random replies that the masks allow.
Value walk(const Value& request) {
  const Tokenizer tokenizer = Tokenizer::load(request["model"].string());
  const Grammar grammar = grammar_of(request, tokenizer);
  std::mt19937 random(1);
  List replies;
  while (std::ssize(replies) < request["count"].integer()) {
    GrammarMatcher matcher(grammar, tokenizer);
    std::string text;
    while (!matcher.can_end() || random() % 4 != 0) {
      const int32_t id = random_token(matcher.allowed(), tokenizer, random);
      if (id < 0) break;
      matcher.accept(id);
      text += tokenizer.token_bytes(id);
    }
    replies.push_back(list_of(std::vector<uint8_t>(text.begin(), text.end())));
  }
  return replies;
}

/// Whether the grammar matches each text.
Value match(const Value& request) {
  const Tokenizer tokenizer = Tokenizer::load(request["model"].string());
  const Grammar grammar = grammar_of(request, tokenizer);
  List results;
  for (const Value& text : request["texts"].list()) {
    GrammarMatcher matcher(grammar, tokenizer);
    try {
      for (const int32_t id : tokenizer.encode(text.string(), {.add_special_tokens = false}))
        matcher.accept(id);
      results.emplace_back(matcher.can_end());
    } catch (const Error&) {
      results.emplace_back(false);
    }
  }
  return results;
}

/// A reply's events, with those joined that only continue another.
Value events_of(const PreparedChat& chat, const std::vector<std::string_view>& pieces) {
  replies::Reader reader(chat.options.plan);
  std::vector<ReplyEvent> events;
  for (const std::string_view piece : pieces)
    std::ranges::copy(reader.push(piece), back_inserter(events));
  std::ranges::copy(reader.finish(), back_inserter(events));
  std::string text;
  std::optional<ReplyEvent::Kind> last;
  for (const auto& [kind, more, id] : events) {
    if (std::exchange(last, kind) != kind) text += "@" + std::to_string(static_cast<int>(kind));
    text += more;
  }
  return text;
}

void check_every_split(const PreparedChat& chat, std::string_view text) {
  const Value whole = events_of(chat, {text});
  std::vector<std::string_view> characters;
  for (size_t cut = 0; cut < text.size(); cut += characters.back().size()) {
    characters.push_back(text.substr(cut, first_character(text.substr(cut)).size_bytes));
    if (events_of(chat, {text.substr(0, cut), text.substr(cut)}) != whole)
      throw Error("the events differ for a cut after " + std::string(text.substr(0, cut)));
  }
  if (events_of(chat, characters) != whole) throw Error("the events differ by character");
}

/// Plays a model that writes `script` for as long as it may. With a seed, it goes on at random.
Value play(const PreparedChat& chat, const Tokenizer& tokenizer, const std::string& script,
           const Value& seed) {
  Reply reply({}, &tokenizer, chat.options);
  const int32_t end = tokenizer.eos_id().value();
  std::vector<int32_t> wanted = tokenizer.encode(script, {.add_special_tokens = false});
  if (seed.is_absent()) wanted.push_back(end);
  std::mt19937 random(seed.is_absent() ? 0 : seed.integer());
  bool is_followed = true;
  for (size_t i = 0; !reply.has_ended(); ++i) {
    std::vector<uint32_t> mask = reply.mask(tokenizer.vocabulary_size());
    if (reply.has_ended()) break;
    mask.resize((tokenizer.vocabulary_size() + 31) / 32, ~0U);
    if (i < wanted.size() && !allows(mask, wanted[i])) is_followed = false;
    reply.add(i < wanted.size() && is_followed         ? wanted[i]
              : allows(mask, end) && random() % 2 == 0 ? end
                                                       : random_token(mask, tokenizer, random),
              {});
  }
  const Generation& result = reply.result();
  if (result.stop_reason == StopReason::failure) throw Error(result.failure);
  const std::string written = tokenizer.decode(result.ids);
  if (seed.is_absent() || written.size() < 200) check_every_split(chat, written);
  List calls;
  for (const ToolCall& call : result.calls)
    calls.emplace_back(Dict{{"name", call.name}, {"arguments", call.arguments}});
  return Dict{{"prompt", tokenizer.decode(chat.prompt)},
              {"written", written},
              {"token_count", result.ids.size()},
              {"is_followed", is_followed},
              {"is_cut", result.stop_reason == StopReason::length},
              {"reasoning", result.reasoning},
              {"reasoning_tokens", result.reasoning_tokens},
              {"text", result.text},
              {"calls", calls}};
}

/// A conversation's next turn, as the engine would read and steer it.
Value converse(const Value& request) {
  static std::map<std::string, std::pair<Tokenizer, ChatFormat>> models;
  const std::string folder = request["model"].string();
  if (!models.contains(folder)) {
    const Tokenizer tokenizer = Tokenizer::load(folder);
    models.try_emplace(folder, tokenizer, ChatFormat(ChatTemplate::load(folder), tokenizer));
  }
  const auto& [tokenizer, format] = models.at(folder);
  ChatRequest asked{.messages = to_json(request["messages"]),
                    .options = options_of(request),
                    .requires_call = request["requires_call"].is_true(),
                    .tool_choice = {.allows_several = !request["only_one"].is_true()},
                    .reasoning_effort = request["effort"].to_string(),
                    .inlines_reasoning = request["inline"].is_true()};
  asked.options.add_generation_prompt = true;
  if (request["budget"].is_integer()) asked.reasoning_budget = request["budget"].integer();
  GenerateOptions options{
      .max_tokens = request["max_tokens"].is_integer() ? request["max_tokens"].integer() : 1500};
  if (!request["schema"].is_absent())
    options.grammar = Grammar::from_json_schema(to_json(request["schema"]));
  return play(format.prepare(asked, options), tokenizer, request["script"].to_string(),
              request["seed"]);
}

}  // namespace

int main() {
  const std::map<std::string, Value (*)(const Value&)> actions = {
      {"tokenize", tokenize}, {"convert", convert}, {"render", render}, {"mark", mark},
      {"parse", parse},       {"walk", walk},       {"match", match},   {"converse", converse}};
  for (std::string line; std::getline(std::cin, line);) {
    Dict reply;
    try {
      const Value request = jinja::parse_json(line, "the request");
      reply.set("result", actions.at(request["action"].string())(request));
    } catch (const Error& error) {
      reply.set("error", error.what());
    }
    std::cout << to_json(reply, {.ensure_ascii = true}) << '\n' << std::flush;
  }
}
