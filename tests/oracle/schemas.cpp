// Gives test_schemas.py and bench/schemas.py a schema's grammar. Each line of input has a `schema`,
// `texts` to match and a `count` of random replies to write; each line of output has the results.

#include <iostream>
#include <random>

#include "core/stopwatch.h"
#include "ingot/grammar.h"
#include "text/jinja/json.h"

namespace {

using namespace ingot;
using jinja::Dict;
using jinja::List;
using jinja::Value;

constexpr size_t max_reply_bytes = 4000;

/// A token for each byte.
const Tokenizer& bytes() {
  static const Tokenizer tokenizer = Tokenizer::learn(std::array<std::string_view, 1>{"a"}, 257);
  return tokenizer;
}

bool matches(const Grammar& grammar, const std::string& text) {
  GrammarMatcher matcher(grammar, bytes());
  for (const int32_t id : bytes().encode(text)) {
    try {
      matcher.accept(id);
    } catch (const Error&) {
      return false;
    }
  }
  return matcher.can_end();
}

/// Null if it does not end in time. The longer it gets, the likelier it is to close what is open.
Value random_reply(const Grammar& grammar, std::mt19937& random) {
  GrammarMatcher matcher(grammar, bytes());
  std::string text;
  while (text.size() < max_reply_bytes) {
    const std::span<const uint32_t> mask = matcher.allowed();
    const auto haste = static_cast<double>(text.size()) / 40;
    std::vector<double> weights(bytes().vocabulary_size());
    double total = 0;
    for (int32_t id = 0; id < std::ssize(weights); ++id) {
      if ((mask[id / 32] >> (id % 32) & 1) == 0) continue;
      const char byte = bytes().token_bytes(id)[0];
      const bool is_rare = (byte & 0x80) != 0 || byte == ' ' || byte == '\t' || byte == '\n';
      total += weights[id] = byte == '"'                  ? 20
                             : byte == ',' || byte == '@' ? 6
                             : byte == ']' || byte == '}' ? 2 + haste * haste
                             : is_rare                    ? 0.05
                                                          : 1;
    }
    if (matcher.can_end() && (total == 0 || random() % 4 == 0)) return text;
    const int32_t id = std::discrete_distribution<int32_t>(weights.begin(), weights.end())(random);
    matcher.accept(id);
    text += bytes().token_bytes(id);
  }
  return nullptr;
}

void answer(const Value& request, Dict& result) {
  const Stopwatch stopwatch;
  const Grammar grammar = Grammar::from_json_schema(request["schema"].string());
  result.set("seconds", stopwatch.seconds());
  List unenforced;
  for (const auto& [keyword, place] : grammar.unenforced())
    unenforced.emplace_back(List{keyword, place});
  result.set("unenforced", unenforced);
  List matched;
  for (const Value& text : request["texts"].list())
    matched.emplace_back(matches(grammar, text.string()));
  result.set("matched", matched);
  std::mt19937 random(1);
  List replies;
  for (int64_t left = request["count"].integer(); left > 0; --left) {
    if (const Value reply = random_reply(grammar, random); !reply.is_none())
      replies.push_back(reply);
  }
  result.set("replies", replies);
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    Dict result;
    try {
      answer(jinja::parse_json(line, "the request"), result);
    } catch (const Error& error) {
      result.set("error", error.what());
    }
    std::cout << to_json(result, {.ensure_ascii = true}) << '\n' << std::flush;
  }
}
