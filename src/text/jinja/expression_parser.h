#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace ingot::jinja {

/// Reads expressions from a template's tokens, with Jinja's precedence.
class ExpressionParser {
 public:
  ExpressionParser(std::string_view source, std::string_view name)
      : tokens_(split_template(source, name)), name_(name) {}

  /// Counts one level of the parser's own recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(place_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[std::min(place_++, tokens_.size() - 1)]; }

  /// Whether a token is this symbol or name.
  bool sees(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string expect_name();
  [[noreturn]] void reject(std::string_view reason) const;
  [[noreturn]] void reject_token(std::string_view wanted) const;

  Node finish(Node node) const;
  template <typename... Children>
  Node make(Node::Kind kind, std::string_view name = {}, Children... children) const {
    Node node = {kind, std::string(name)};
    (node.children.push_back(std::move(children)), ...);
    return finish(std::move(node));
  }
  Node literal(Value value) const { return finish({.value = std::move(value)}); }

  using Part = Node (ExpressionParser::*)();
  Node expression();
  /// An expression that stops before `if`.
  Node disjunction();
  Node primary();

  /// One `part`, or a tuple of them without brackets.
  Node tuple_of(Part part = &ExpressionParser::expression);
  /// One filter's name and arguments.
  Node filter(Node subject);

 private:
  Node conjunction();
  Node negation();
  Node comparison();
  Node arithmetic(size_t level);
  Node unary();
  Node postfix(Node node);
  Node subscript(Node object);
  Node test(Node subject);
  Node with_arguments(Node node);
  Node collection(Node node, std::string_view closing);

  std::vector<Token> tokens_;
  std::string_view name_;
  size_t place_ = 0;
  int depth_ = 0;
};

}  // namespace ingot::jinja
