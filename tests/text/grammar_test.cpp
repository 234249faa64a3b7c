#include "ingot/grammar.h"

#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "ingot/error.h"
#include "support/errors.h"
#include "text/pattern.h"
#include "text/utf8.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

/// Every byte, some longer tokens that split characters, and the special token 0.
const Tokenizer& tokenizer() {
  static const Tokenizer learnt = Tokenizer::learn(
      std::array<std::string_view, 1>{"abab abc aab ((a)) ((a)) 語語 語話 éé éè 🙂🙂 🙃 cabbac"},
      300);
  return learnt;
}

bool has(std::span<const uint32_t> mask, int32_t id) {
  return (mask[id / 32] >> (id % 32) & 1) != 0;
}

bool matches(const Grammar& grammar, std::string_view text) {
  GrammarMatcher matcher(grammar, tokenizer());
  for (const int32_t id : tokenizer().encode(text)) {
    if (!has(matcher.allowed(), id)) return false;
    matcher.accept(id);
  }
  return matcher.can_end();
}

TEST(Grammar, AgreesWithPcre2OnRandomExpressions) {
  std::mt19937 random(3);
  // The same expression as GBNF and as a pattern.
  using Pair = std::pair<std::string, std::string>;
  const std::function<Pair(int)> make = [&](int depth) -> Pair {
    if (depth == 0) {
      return std::vector<Pair>{
          {"\"a\"", "a"}, {"\"ab\"", "ab"},          {"[^a]", "[^a]"},
          {".", "."},     {"[b-\\u8A9E]", "[b-語]"}, {"\"\"", ""}}[random() % 6];
    }
    const auto [left, right] = std::array{make(depth - 1), make(depth - 1)};
    const std::string joint = random() % 2 == 0 ? "|" : "";
    const std::string count =
        std::array{"", "", "*", "+", "?", "{2}", "{1,3}", "{2,}"}[random() % 8];
    return {"(" + left.first + joint + right.first + ")" + count,
            "(?:" + left.second + joint + right.second + ")" + count};
  };
  for (int trial = 0; trial < 150; ++trial) {
    const auto [gbnf, expression] = make(1 + trial % 2);
    const Grammar grammar = Grammar::from_gbnf("root ::= \"c\" rest\nrest ::= " + gbnf);
    const Pattern pattern("^c" + expression + "$");
    for (int attempt = 0; attempt < 20; ++attempt) {
      std::string text = "c";
      for (int left = attempt % 5; left > 0; --left)
        text += std::array{"a", "b", "語", "🙂"}[random() % 4];
      bool expected = false;
      pattern.scan(text, [&](std::string_view, bool is_match) { expected = is_match; });
      ASSERT_EQ(matches(grammar, text), expected) << gbnf << " on " << text;
    }
  }
}

TEST(Grammar, AMaskHasExactlyTheTokensThatAreAcceptedAndTheTextIsUtf8) {
  const Grammar grammar = Grammar::from_gbnf(R"-(root ::= item+  # Any character but a bracket.
      item ::= [^()] | "(" root ")")-");
  std::mt19937 random(5);
  for (int trial = 0; trial < 10; ++trial) {
    GrammarMatcher matcher(grammar, tokenizer());
    std::vector<int32_t> ids;
    std::string text;
    while (ids.size() < 5 || !matcher.can_end()) {
      const auto id = static_cast<int32_t>(random() % tokenizer().vocabulary_size());
      ASSERT_FALSE(has(matcher.allowed(), 0));
      if (!has(matcher.allowed(), id)) {
        ASSERT_THROW(matcher.accept(id), Error);
        continue;
      }
      matcher.accept(id);
      ids.push_back(id);
      text += tokenizer().token_bytes(id);
    }
    require_utf8(text, "the reply");
    EXPECT_EQ(std::ranges::count(text, '('), std::ranges::count(text, ')'));
  }
}

TEST(Grammar, MasksWithinStringsHaveExactlyTheTokensThatAreAccepted) {
  const Grammar grammar = Grammar::from_json_schema(R"({"type": "array", "minItems": 40, "items":
      {"anyOf": [{"type": "string", "minLength": 2, "maxLength": 3}, {"enum": [[]]},
                 {"type": "array", "prefixItems": [{"type": "string", "pattern": "^[^b]*a$", "maxLength": 9},
                                  {"type": "string"}], "items": false, "minItems": 2}]}})");
  std::mt19937 random(7);
  GrammarMatcher matcher(grammar, tokenizer());
  std::vector<int32_t> ids;
  const auto accepts = [&](int32_t id) {
    GrammarMatcher other(grammar, tokenizer());
    for (const int32_t earlier : ids) other.accept(earlier);
    try {
      other.accept(id);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  const int32_t quote = tokenizer().encode("\"")[0];
  while (ids.size() < 80) {
    std::vector<int32_t> allowed;
    for (int32_t id = 0; id < tokenizer().vocabulary_size(); ++id) {
      ASSERT_EQ(has(matcher.allowed(), id), accepts(id))
          << tokenizer().decode(ids) << " and " << id;
      if (has(matcher.allowed(), id)) allowed.push_back(id);
    }
    const bool closes = has(matcher.allowed(), quote) && random() % 3 == 0;
    matcher.accept(ids.emplace_back(closes ? quote : allowed[random() % allowed.size()]));
  }
}

TEST(Grammar, RoomIsHandedOnByALastCall) {
  const Grammar grammar = Grammar::from_gbnf(R"(root ::= <room 3> rest
      rest ::= <take 1> "a" rest | <take 3> "b" rest | "c")");
  EXPECT_TRUE(matches(grammar, "aaac"));
  EXPECT_TRUE(matches(grammar, "baac"));
  EXPECT_FALSE(matches(grammar, "aaaac"));
  EXPECT_FALSE(matches(grammar, "abc"));
}

TEST(Grammar, MatchersOnSeveralThreadsOutlastTheMemoThatTheyShare) {
  const std::string gbnf = R"-(root ::= "(" root ")" | "c" <room 50000> (<take 1> [ab])* "c")-";
  std::vector<std::jthread> threads;
  for (const size_t depth : {0, 3, 40}) {
    threads.emplace_back([&gbnf, depth] {
      const std::string text = std::string(depth, '(') + "c" + std::string(50'000, 'b') + "c";
      EXPECT_EQ(matches(Grammar::from_gbnf(gbnf), text + std::string(depth + depth % 2, ')')),
                depth != 3);
    });
  }
}

TEST(Grammar, ARangeOfCharactersEndsExactlyAtItsBounds) {
  const std::vector<char32_t> edges = {0x7E,    0x7F,    0x80,    0xBF,    0xC0,   0x7FF,
                                       0x800,   0xFFF,   0x1001,  0xD7FF,  0xE000, 0xFFFF,
                                       0x10000, 0x3FFFF, 0x40041, 0x10FFFF};
  for (const char32_t low : edges) {
    for (const char32_t high : edges) {
      if (low > high) continue;
      const Grammar grammar =
          Grammar::from_gbnf("root ::= [" + to_utf8(low) + "-" + to_utf8(high) + "]");
      for (const char32_t letter : edges)
        ASSERT_EQ(matches(grammar, to_utf8(letter)), letter >= low && letter <= high);
    }
  }
}

TEST(Grammar, AnAmbiguousOneDoesNotMultiplyItsStacks) {
  const Grammar grammar = Grammar::from_gbnf(R"-(root ::= "(" root ")" | "(" root "]" | "a")-");
  EXPECT_TRUE(matches(grammar, std::string(300, '(') + "a]" + std::string(299, ')')));
  EXPECT_FALSE(matches(grammar, std::string(300, '(') + "a]" + std::string(298, ')')));
}

TEST(Grammar, OneThatIsSlowAtEveryTokenIsRefused) {
  const Grammar grammar = Grammar::from_gbnf(R"(root ::= letters{49914} "c"  letters ::= [^()]*)");
  GrammarMatcher matcher(grammar, tokenizer());
  const int32_t id = tokenizer().encode("a")[0];
  EXPECT_THAT(error_from([&] {
                for (int step = 0; step < 50; ++step) {
                  matcher.allowed();
                  matcher.accept(id);
                }
              }),
              HasSubstr("too ambiguous"));
}

TEST(Grammar, AReplyOutlastsTheCache) {
  const Grammar grammar = Grammar::from_gbnf(R"(root ::= "c" letter{60000} "c"  letter ::= [ab])");
  EXPECT_TRUE(matches(grammar, "c" + std::string(60'000, 'b') + "c"));
}

TEST(Grammar, NoBranchThatCannotFinishIsOffered) {
  GrammarMatcher matcher(
      Grammar::from_gbnf(R"(root ::= "a" endless | "b" [] | "c"  endless ::= "a" endless)"),
      tokenizer());
  EXPECT_FALSE(has(matcher.allowed(), *tokenizer().find("a")));
  EXPECT_FALSE(has(matcher.allowed(), *tokenizer().find("b")));
  EXPECT_TRUE(has(matcher.allowed(), *tokenizer().find("c")));
}

TEST(Grammar, ASpecialTokenIsAllowedOnlyByItsId) {
  EXPECT_FALSE(matches(Grammar::from_gbnf("root ::= .*"), "<|endoftext|>"));
  EXPECT_TRUE(matches(Grammar::from_gbnf("root ::= <[0]> \"a\""), "<|endoftext|>a"));
}

TEST(Grammar, BadOnesAreRefusedWithTheCause) {
  for (const auto& [gbnf, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "the rule root"},
           {"root ::= other", "the rule other"},
           {"root ::= \"a\"\nroot ::= \"b\"", "line 2: root is defined twice"},
           {"root ::= \"a", "not closed"},
           {"root ::= (\"a\"", "expected )"},
           {"root ::= [b-a]", "backwards"},
           {"root ::= \"\\uD800\"", "surrogate"},
           {"root ::= root \"a\" | \"a\"", "root is left-recursive"},
           {"root ::= \"a\" x  x ::= y z  y ::= \"b\"?  z ::= x | \"c\"", "left-recursive"},
           {"root ::= \"a\" root", "no text matches"},
           {"root ::= <take 0> \"a\"", "never run out"},
           {"root ::= .{999999}", "up to 100000"},
           {"root ::= ((\"\"{9999}){9999}){9999}", "steps"},
           {"root ::= " + std::string(9999, '('), "nested"}}) {
    EXPECT_THAT(error_from([&] { Grammar::from_gbnf(gbnf); }), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace ingot::testing
