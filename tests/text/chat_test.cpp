#include "ingot/chat.h"

#include <gmock/gmock.h>

#include <random>

#include "formats/file.h"
#include "ingot/error.h"
#include "support/errors.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

std::string render(const std::string& text, std::string_view messages = "[]") {
  return ChatTemplate(text).render_json(messages);
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(ChatTemplate, SeesOnlyTheMembersThatAreSet) {
  const std::vector<Message> messages = {{"assistant", "", {{"f", R"({"b":1,"a":2})", "7"}}},
                                         {.role = "tool", .content = "x", .tool_call_id = "7"}};
  EXPECT_EQ(ChatTemplate("{{ messages }}").render(messages),
            "[{'role': 'assistant', 'content': '', 'tool_calls': [{'type': 'function', 'function': "
            "{'name': 'f', 'arguments': {'b': 1, 'a': 2}}, 'id': '7'}]}, "
            "{'role': 'tool', 'content': 'x', 'tool_call_id': '7'}]");
}

TEST(ChatTemplate, TakesOpenAisFormsOfContent) {
  EXPECT_EQ(render("{{ messages }}", R"([{"role": "a", "content": null, "tool_calls": null},
                   {"role": "b", "content": [{"text": "x"}, {"text": "y"}]}])"),
            R"([{'role': 'a', 'content': ''}, {'role': 'b', 'content': 'x\ny'}])");
}

TEST(ChatTemplate, BadMessagesAreNamed) {
  for (const auto& [messages, cause] : std::vector<std::pair<std::string, std::string>>{
           {"{}", "should be a list"},
           {"[1]", "messages[0]"},
           {"[", "not valid JSON"},
           {repeated("[", 100'000), "nested more than 64"},
           {R"([{"role": "user", "content": [{"type": "image_url"}]}])", "not text"}}) {
    EXPECT_THAT(error_from([&] { render("", messages); }), HasSubstr(cause));
  }
}

TEST(ChatTemplate, ItsOwnFileComesBeforeTheConfig) {
  const TemporaryFolder folder;
  EXPECT_THAT(error_from([&] { ChatTemplate::load(folder.path()); }),
              HasSubstr("no chat template"));
  write_file(folder / "chat_template.json", R"({"chat_template": "a"})");
  EXPECT_EQ(ChatTemplate::load(folder.path()).render({}), "a");
  write_file(folder / "tokenizer_config.json", R"({"bos_token": {"content": "<s>"},
      "chat_template": [{"name": "rag", "template": "x"}, {"name": "default", "template": "b"}]})");
  EXPECT_EQ(ChatTemplate::load(folder.path()).render({}), "b");
  ChatTemplate("{{ bos_token }}c").save(folder.path());
  EXPECT_EQ(ChatTemplate::load(folder.path()).render({}), "<s>c");
}

TEST(ChatTemplate, AnErrorGivesItsLine) {
  EXPECT_THAT(error_from([] { render("\n\n{{ raise_exception('No system role') }}"); }),
              HasSubstr("line 3: No system role"));
  EXPECT_THAT(error_from([] { render("\n{{ first.second }}"); }),
              HasSubstr("line 2: first is undefined"));
}

TEST(ChatTemplate, NoneRunsWithoutBound) {
  const auto growing = [](const std::string& start, const std::string& next) {
    return "{% set n = namespace(v=" + start + ") %}{% for i in range(99) %}{% set n.v = " + next +
           " %}{% endfor %}";
  };
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {repeated("{% for i in range(9999) %}", 3) + repeated("{% endfor %}", 3), "steps"},
           {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses"},
           {"{{ range(9999999) }}", "range"},
           {"{{ 'x' * 999999999999 }}", "larger than"},
           {"{{ ['\\x05' * 19999999] }}", "larger than"},
           {"{{ 9 ** 999 }}", "too large"},
           {growing("'x'", "n.v ~ n.v"), "larger than"},
           {growing("1", "[n.v, n.v]"), "larger than"},
           {growing("1", "[n.v]"), "nested"},
           {"{% set n = namespace() %}{% set n.v = [n] %}{{ n.v }}", "namespace"},
           {"{{ " + repeated("(", 9999) + "}}", "nested"},
           {"{{ " + repeated("not ", 9999) + "}}", "nested"},
           {"{{ 1" + repeated("+1", 9999) + "}}", "chains"},
           {repeated("{% if 1 %}", 9999), "nested"},
           {std::string(2 << 20, 'x'), "larger than"}}) {
    EXPECT_THAT(error_from([&] { render(text); }), HasSubstr(cause)) << text.substr(0, 80);
  }
}

TEST(ChatTemplate, ADamagedOneRendersOrIsAnError) {
  const std::string whole =
      "{% macro f(a, b=2) %}{{ a[:b] | join('\\n') }}{% endmacro %}{# c #}{% set s | trim %}x{% "
      "endset %}"
      "{%- for k, v in {'a': [1.5, s]}.items() if k is not none -%}{{ f(v) ~ '%s' % loop.index "
      "}}{% endfor %}";
  std::mt19937 random(1);
  int rendered = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text = whole;
    text.replace(random() % text.size(), random() % 4,
                 whole.substr(random() % whole.size(), random() % 4));
    try {
      rendered += render(text).empty() ? 0 : 1;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), HasSubstr("line 1: "));
    }
  }
  EXPECT_GT(rendered, 200);
}

}  // namespace
}  // namespace ingot::testing
