#include "text/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/error.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot::jinja {
namespace {

constexpr size_t max_template_bytes = 1 << 20;
constexpr size_t none = std::string_view::npos;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_name_letter(char letter) { return std::isalnum(letter & 0xFF) != 0 || letter == '_'; }

class Lexer {
 public:
  Lexer(std::string_view source, std::string_view name)
      : source_(source), rest_(source), name_(name) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      read_text();
      if (rest_.empty()) break;
      const char kind = rest_[1];
      take(peek(2) == '-' || peek(2) == '+' ? 3 : 2);
      kind == '#' ? skip_comment() : read_tag(kind == '{' ? "{{" : "{%", kind == '{' ? "}}" : "%}");
    }
    add(Token::Kind::end, "the end");
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void reject(std::string_view reason) const {
    fail("{}, line {}: {}", name_, line_, reason);
  }

  char peek(size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_space() { take(rest_.size() - trim_start(rest_).size()); }
  void add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  void read_text() {
    const bool starts_line = rest_.data() == source_.data() || rest_.data()[-1] == '\n';
    size_t size = rest_.find('{');
    while (size != none && std::string_view("{%#").find(peek(size + 1)) == none)
      size = rest_.find('{', size + 1);
    std::string_view text = take(size);
    if (peek(2) == '-') {
      text = trim_end(text);
    } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && trim(text.substr(last_line)).empty())
        text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Token::Kind::text, text);
  }

  /// `sign` is what came just before the tag's closing mark.
  void skip_after_tag(char sign, bool is_block) {
    if (sign == '-') skip_space();
    if (sign != '+' && is_block && peek(0) == '\n') take(1);
  }

  void skip_comment() {
    const size_t size = rest_.find("#}");
    if (size == none) reject("a comment is not closed");
    const char sign = size > 0 ? rest_[size - 1] : ' ';
    take(size + 2);
    skip_after_tag(sign, true);
  }

  void read_tag(std::string_view opening, std::string_view closing) {
    add(Token::Kind::symbol, opening);
    int open_braces = 0;
    for (skip_space(); !rest_.empty(); skip_space()) {
      const char first = rest_[0];
      const size_t sign_size = first == '-' || first == '+' ? 1 : 0;
      if (open_braces == 0 && rest_.substr(sign_size).starts_with(closing)) {
        add(Token::Kind::symbol, closing);
        take(sign_size + 2);
        return skip_after_tag(first, closing == "%}");
      }
      if (first == '{') ++open_braces;
      if (first == '}') --open_braces;
      read_token();
    }
    reject("a tag is not closed");
  }

  void read_token() {
    const auto run_end = [&](size_t offset, bool (*accepts)(char)) {
      while (accepts(peek(offset))) ++offset;
      return offset;
    };
    if (peek(0) == '"' || peek(0) == '\'') return read_string();
    if (is_digit(peek(0))) {
      size_t size = run_end(0, is_digit);
      const bool is_attribute =
          tokens_.back().kind == Token::Kind::symbol && tokens_.back().text == ".";
      if (!is_attribute && peek(size) == '.' && is_digit(peek(size + 1)))
        size = run_end(size + 1, is_digit);
      const size_t exponent = size + (peek(size + 1) == '-' || peek(size + 1) == '+' ? 2 : 1);
      if ((peek(size) | 0x20) == 'e' && is_digit(peek(exponent)))
        size = run_end(exponent, is_digit);
      return add(Token::Kind::number, take(size));
    }
    if (is_name_letter(peek(0))) return add(Token::Kind::name, take(run_end(0, is_name_letter)));
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(pair)) return add(Token::Kind::symbol, take(2));
    }
    add(Token::Kind::symbol, take(first_character(rest_).size_bytes));
  }

  void read_string() {
    const char mark = take(1)[0];
    std::string text;
    while (peek(0) != mark) {
      if (rest_.empty()) reject("a string is not closed");
      const char letter = take(1)[0];
      letter == '\\' ? text += read_escape() : text += letter;
    }
    take(1);
    add(Token::Kind::string, text);
  }

  /// As in Python, a backslash that starts no escape stands for itself.
  std::string read_escape() {
    const char letter = peek(0);
    if (const size_t found = std::string_view("\\'\"abfnrtv\n").find(letter); found != none) {
      take(1);
      return std::string(std::string_view("\\'\"\a\b\f\n\r\t\v").substr(found, 1));
    }
    const bool is_octal = letter >= '0' && letter <= '7';
    const size_t count = is_octal        ? 3
                         : letter == 'x' ? 2
                         : letter == 'u' ? 4
                         : letter == 'U' ? 8
                                         : 0;
    if (count == 0) return "\\";
    if (!is_octal) take(1);
    const std::string_view digits = rest_.substr(0, count);
    uint32_t code = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16);
    const bool is_whole = take(end - digits.data()).size() == count || is_octal;
    if (!is_whole || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
      reject("an escape names no character");
    return to_utf8(code);
  }

  std::string_view source_;
  std::string_view rest_;
  std::string_view name_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> split_template(std::string_view source, std::string_view name) {
  if (source.size() > max_template_bytes)
    fail("{} is larger than {}", name, format_bytes(max_template_bytes));
  require_utf8(source, name);
  std::string text = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text, name).run();
}

}  // namespace ingot::jinja
