#include <algorithm>
#include <utility>

#include "text/jinja/expression_parser.h"

namespace ingot::jinja {
namespace {

using Kind = Node::Kind;

class StatementParser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  /// Stops after the "{%" of a tag with one of these names, or with none at the template's end.
  Node block(std::initializer_list<std::string_view> closers = {}) {
    const Nesting nesting(*this);
    Node node = {Kind::block};
    while (true) {
      if (peek().kind == Token::Kind::end) {
        if (closers.size() > 0) reject_token(closers.end()[-1]);
        break;
      }
      if (peek().kind == Token::Kind::text) {
        node.children.push_back(literal(take().text));
      } else if (accept("{{")) {
        node.children.push_back(tuple_of());
        expect("}}");
      } else {
        expect("{%");
        if (std::ranges::any_of(closers, [&](auto name) { return sees(name); })) break;
        node.children.push_back(statement());
        expect("%}");
      }
    }
    return finish(std::move(node));
  }

 private:
  Node body(std::initializer_list<std::string_view> closers) {
    accept(":");
    expect("%}");
    return block(closers);
  }

  /// A body that `break` cannot leave.
  Node closed_body(std::string_view closer) {
    const int outer_loops = std::exchange(loop_count_, 0);
    Node node = body({closer});
    loop_count_ = outer_loops;
    take();
    return node;
  }

  Node statement() {
    const std::string tag = expect_name();
    if (tag == "if") return branch();
    if (tag == "for") return loop();
    if (tag == "set") return assignment();
    if (tag == "macro") return macro();
    if (tag == "filter") return filtered_capture(filter(literal({})), "endfilter");
    if (tag == "generation") return make(Kind::generation, "", closed_body("endgeneration"));
    if (tag != "break" && tag != "continue")
      reject("the tag " + tag + " is out of place, or not implemented");
    if (loop_count_ == 0) reject(tag + " is outside a loop");
    return make(tag == "break" ? Kind::break_loop : Kind::continue_loop);
  }

  Node branch() {
    Node node = {Kind::branch};
    do {
      node.children.push_back(expression());
      node.children.push_back(body({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) {
      node.children.push_back(literal(true));
      node.children.push_back(body({"endif"}));
    }
    take();
    return finish(std::move(node));
  }

  Node loop() {
    Node node = make(Kind::loop, "", tuple_of(&ExpressionParser::primary));
    expect("in");
    node.children.push_back(tuple_of(&ExpressionParser::disjunction));
    node.children.push_back(accept("if") ? expression() : literal(true));
    ++loop_count_;
    node.children.push_back(body({"else", "endfor"}));
    --loop_count_;
    node.children.push_back(accept("else") ? body({"endfor"}) : make(Kind::block));
    take();
    return finish(std::move(node));
  }

  Node assignment() {
    Node target = tuple_of(&ExpressionParser::primary);
    if (accept(".")) target = make(Kind::attribute, expect_name(), std::move(target));
    Node value =
        accept("=") ? tuple_of() : filtered_capture(accept("|") ? filter(literal({})) : Node(), "endset");
    return make(Kind::assignment, "", std::move(target), std::move(value));
  }

  /// Reads any further filters and then a body, which becomes the subject of the first.
  Node filtered_capture(Node filters, std::string_view closer) {
    while (accept("|")) filters = filter(std::move(filters));
    Node* subject = &filters;
    while (subject->kind == Kind::filter) subject = subject->children.data();
    *subject = make(Kind::capture, "", closed_body(closer));
    filters.height += subject == &filters ? 0 : subject->height;
    return filters;
  }

  Node macro() {
    Node node = make(Kind::macro, expect_name(), Node());
    expect("(");
    while (!accept(")")) {
      const std::string parameter = expect_name();
      node.children.push_back(
          make(Kind::keyword, parameter, accept("=") ? expression() : literal({})));
      if (!sees(")")) expect(",");
    }
    node.children[0] = closed_body("endmacro");
    return finish(std::move(node));
  }

  int loop_count_ = 0;
};

}  // namespace

Node parse_template(std::string_view source, std::string_view name) {
  return StatementParser(source, name).block();
}

}  // namespace ingot::jinja
