#include "text/jinja/expression_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/error.h"

namespace ingot::jinja {
namespace {

using Kind = Node::Kind;

constexpr int max_nesting = 64;
constexpr int max_height = 256;  // A chain such as a + b + c is as high as it is long.

/// From the loosest to the tightest.
constexpr std::array<std::array<std::string_view, 4>, 4> arithmetic_levels = {
    {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};
constexpr std::array<std::string_view, 7> comparisons = {"==", "!=", "<", "<=", ">", ">=", "in"};

}  // namespace

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : depth_(parser.depth_) {
  if (++depth_ > max_nesting)
    parser.reject(fmt::format("it is nested more than {} deep", max_nesting));
}

bool ExpressionParser::sees(std::string_view text, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::symbol || token.kind == Token::Kind::name) &&
         token.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!sees(text)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) reject_token(text);
}

std::string ExpressionParser::expect_name() {
  if (peek().kind != Token::Kind::name) reject_token("a name");
  return take().text;
}

void ExpressionParser::reject(std::string_view reason) const {
  fail("{}, line {}: {}", name_, peek().line, reason);
}

void ExpressionParser::reject_token(std::string_view wanted) const {
  reject(fmt::format("expected {}, but found {:.40}", wanted, peek().text));
}

Node ExpressionParser::finish(Node node) const {
  node.line = node.children.empty() ? peek().line : node.children[0].line;
  for (const Node& child : node.children) node.height = std::max(node.height, child.height + 1);
  if (node.height > max_height)
    reject(fmt::format("it chains more than {} operations", max_height));
  return node;
}

Node ExpressionParser::tuple_of(Part part) {
  Node first = (this->*part)();
  if (!sees(",")) return first;
  Node tuple = make(Kind::tuple, "", std::move(first));
  while (accept(",") && !sees(")") && !sees("%}") && !sees("}}"))
    tuple.children.push_back((this->*part)());
  return finish(std::move(tuple));
}

Node ExpressionParser::expression() {
  const Nesting nesting(*this);
  Node node = disjunction();
  while (accept("if")) {
    Node condition = disjunction();
    node = make(Kind::conditional, "", std::move(condition), std::move(node),
                accept("else") ? expression() : literal({}));
  }
  return node;
}

Node ExpressionParser::disjunction() {
  Node node = conjunction();
  while (accept("or")) node = make(Kind::either, "", std::move(node), conjunction());
  return node;
}

Node ExpressionParser::conjunction() {
  Node node = negation();
  while (accept("and")) node = make(Kind::both, "", std::move(node), negation());
  return node;
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nesting nesting(*this);
  return make(Kind::negation, "", negation());
}

Node ExpressionParser::comparison() {
  Node left = arithmetic(0);
  std::optional<Node> chain;  // As in Python, a < b < c means a < b and b < c.
  while (true) {
    const bool is_negated = sees("in", 1) && accept("not");
    if (std::ranges::none_of(comparisons, [&](auto symbol) { return sees(symbol); })) break;
    if (chain)
      left = Node((chain->kind == Kind::both ? chain->children[1] : *chain).children.back());
    const std::string symbol = take().text;
    Node link =
        make(Kind::binary, is_negated ? "not in" : symbol, std::exchange(left, {}), arithmetic(0));
    // The shared operand is copied, which nested chains could do without end.
    if (chain && link.children[0].height > 8) reject("a chained comparison is too complex");
    chain = chain ? make(Kind::both, "", *std::move(chain), std::move(link)) : std::move(link);
  }
  return chain ? *std::move(chain) : std::move(left);
}

Node ExpressionParser::arithmetic(size_t level) {
  if (level == arithmetic_levels.size()) {
    Node node = unary();
    while (sees("|") || sees("is"))
      node = take().text == "|" ? filter(std::move(node)) : test(std::move(node));
    return node;
  }
  Node node = arithmetic(level + 1);
  while (std::ranges::any_of(arithmetic_levels[level], [&](auto symbol) { return sees(symbol); })) {
    const std::string symbol = take().text;
    node = make(Kind::binary, symbol, std::move(node), arithmetic(level + 1));
  }
  return node;
}

Node ExpressionParser::unary() {
  if (!sees("-") && !sees("+")) return postfix(primary());
  const Nesting nesting(*this);
  const std::string sign = take().text;
  return make(Kind::binary, sign, literal(0), unary());
}

Node ExpressionParser::primary() {
  if (accept("[")) return collection({Kind::list}, "]");
  if (accept("{")) return collection({Kind::dict}, "}");
  if (accept("(")) {
    Node node = sees(")") ? make(Kind::tuple) : tuple_of();
    expect(")");
    return node;
  }
  if (accept("true") || accept("True")) return literal(true);
  if (accept("false") || accept("False")) return literal(false);
  if (accept("none") || accept("None")) return literal(nullptr);
  if (peek().kind == Token::Kind::name) return make(Kind::variable, take().text);
  if (peek().kind == Token::Kind::number) {
    const std::string& digits = take().text;
    if (digits.find_first_of(".eE") != std::string::npos) return literal(std::atof(digits.c_str()));
    if (digits.size() > 18) reject("an integer has more than 18 digits");
    return literal(std::stoll(digits));
  }
  if (peek().kind != Token::Kind::string) reject_token("a value");
  std::string text;
  while (peek().kind == Token::Kind::string) text += take().text;
  return literal(text);
}

Node ExpressionParser::collection(Node node, std::string_view closing) {
  while (!accept(closing)) {
    node.children.push_back(expression());
    if (node.kind == Kind::dict) {
      expect(":");
      node.children.push_back(expression());
    }
    if (!sees(closing)) expect(",");
  }
  return finish(std::move(node));
}

Node ExpressionParser::postfix(Node node) {
  while (true) {
    if (accept(".")) {
      node = peek().kind == Token::Kind::number
                 ? make(Kind::item, "", std::move(node), primary())
                 : make(Kind::attribute, expect_name(), std::move(node));
    } else if (accept("[")) {
      node = subscript(std::move(node));
    } else if (sees("(")) {
      node = with_arguments(make(Kind::call, "", std::move(node)));
    } else {
      return node;
    }
  }
}

Node ExpressionParser::subscript(Node object) {
  const auto bound = [&] { return sees(":") || sees("]") ? literal(nullptr) : expression(); };
  Node node = make(Kind::item, "", std::move(object), sees("]") ? expression() : bound());
  if (accept(":")) {
    node.kind = Kind::slice;
    node.children.push_back(bound());
    node.children.push_back(accept(":") ? bound() : literal(nullptr));
  }
  expect("]");
  return finish(std::move(node));
}

Node ExpressionParser::with_arguments(Node node) {
  if (!accept("(")) return node;
  while (!accept(")")) {
    if (sees("=", 1)) {
      const std::string name = expect_name();
      take();
      node.children.push_back(make(Kind::keyword, name, expression()));
    } else {
      node.children.push_back(expression());
    }
    if (!sees(")")) expect(",");
  }
  return finish(std::move(node));
}

Node ExpressionParser::filter(Node subject) {
  return with_arguments(make(Kind::filter, expect_name(), std::move(subject)));
}

Node ExpressionParser::test(Node subject) {
  const bool is_negated = accept("not");
  Node node = make(Kind::test, expect_name(), std::move(subject));
  const bool ends = sees("and") || sees("or") || sees("else") || sees("if") || sees("is");
  if (sees("[") || sees("{") || (peek().kind != Token::Kind::symbol && !ends)) {
    node.children.push_back(postfix(primary()));
    node = finish(std::move(node));
  } else {
    node = with_arguments(std::move(node));
  }
  return is_negated ? make(Kind::negation, "", std::move(node)) : std::move(node);
}

}  // namespace ingot::jinja
