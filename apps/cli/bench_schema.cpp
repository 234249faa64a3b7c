#include "bench_schema.h"

#include <fmt/format.h>

#include <array>
#include <random>

#include "text/utf8.h"
#include "text/words.h"

namespace ingot::cli {

Tokenizer tokenizer_like_a_model(int64_t vocabulary_size) {
  struct Script {
    uint32_t percent;
    std::u32string_view letters;
    uint32_t max_length;
  };
  static constexpr auto scripts = std::to_array<Script>(
      {{62, U"eeeeetttaaaoooiiinnnssshhrrddllccuumwfgypbvkjxqz", 12},
       {12, U"EEETTAAOOIINNSSHRDLCUMeeetttaaaoooiiinnnsss", 8},
       {10, U"ооееааииннттссрвлкмдпуяыьгзбч", 6},
       {8, U"的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年", 3},
       {7, U"\"\"\\'(){}[],.:;-_=*/<>#", 5},
       {1, U"0123456789", 3}});
  std::mt19937 random(0);
  std::string text;
  for (const auto& [percent, letters, max_length] : scripts) {
    for (int64_t count = vocabulary_size * percent / 100; count > 0; --count) {
      std::string word = random() % 2 == 0 ? " " : "";
      for (size_t left = 1 + random() % max_length; left > 0; --left)
        word += to_utf8(letters[random() % letters.size()]);
      text += fmt::format("{0}\n{0}\n", word);
    }
  }
  // The longest tokens are runs of one character.
  for (size_t length = 1; length <= 128; ++length) {
    for (const char letter : {' ', '-', '=', '*'}) {
      for (int copy = 0; copy < 16; ++copy) text += std::string(length, letter) + "\n\n1";
    }
  }
  return Tokenizer::learn(std::array<std::string_view, 1>{text}, vocabulary_size);
}

Grammar records_grammar(int64_t token_count, int64_t variant) {
  constexpr std::string_view schema = R"({
    "type": "array", "minItems": COUNT,
    "items": {
      "type": "object",
      "properties": {
        "titleVARIANT": {"type": "string", "maxLength": 40},
        "status": {"enum": ["open", "blocked", "done"]},
        "summary": {"type": "string", "maxLength": 200},
        "priority": {"type": "integer", "minimum": 1, "maximum": 5},
        "due": {"type": "string", "format": "date"},
        "tags": {"type": "array", "maxItems": 3,
                 "items": {"type": "string", "pattern": "^[a-z0-9-]{1,16}$"}},
        "owner": {"anyOf": [{"type": "string", "maxLength": 30}, {"type": "null"}]},
        "urgent": {"type": "boolean"}},
      "required": ["titleVARIANT", "status", "summary", "priority", "due", "tags", "owner", "urgent"]}})";
  // A record has at least a token for each name and each value.
  const std::string counted = replace_all(schema, "COUNT", std::to_string(1 + token_count / 16));
  return Grammar::from_json_schema(replace_all(counted, "VARIANT", std::to_string(variant)));
}

}  // namespace ingot::cli
