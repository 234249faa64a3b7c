#include "text/jinja/interpreter.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/error.h"
#include "text/jinja/builtins.h"

namespace ingot::jinja {
namespace {

using Kind = Node::Kind;

// A step is one node evaluated or so many bytes read or made, so this bounds memory too.
constexpr size_t max_steps = 10'000'000;
constexpr size_t bytes_per_step = 32;
constexpr int max_depth = 400;

struct Scope {
  std::shared_ptr<Scope> outer;
  std::map<std::string_view, Value> variables;
};

enum class Flow { next, break_loop, continue_loop };

/// An error ends the rendering, so nothing is restored on the way out of one.
class Interpreter {
 public:
  explicit Interpreter(const Dict& globals) : globals_(globals) {}
  ~Interpreter() { std::ranges::for_each(namespaces_, &Value::clear_attributes); }
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  Output run(const Node& program) {
    execute(program);
    return std::move(output_);
  }

  int line() const { return line_; }

 private:
  void charge(size_t size_bytes) {
    steps_ += 1 + size_bytes / bytes_per_step;
    if (steps_ > max_steps) fail("it takes more than {} steps", max_steps);
  }

  /// For a value that an operation has just made. Its parts are shared, and were paid for before.
  Value made(Value value) {
    charge(value.is_list() ? value.length() * sizeof(Value) : value.size_bytes());
    return value;
  }

  void enter(const Node& node) {
    line_ = node.line;
    charge(0);
    if (++depth_ > max_depth) fail("it recurses more than {} deep", max_depth);
  }

  Value evaluate(const Node& node) {
    enter(node);
    Value value = compute(node);
    --depth_;
    return value;
  }

  Flow execute(const Node& node) {
    enter(node);
    const Flow flow = perform(node);
    --depth_;
    return flow;
  }

  Value look_up(const std::string& name) {
    charge(name.size());
    for (const Scope* scope = scope_.get(); scope != nullptr; scope = scope->outer.get()) {
      if (const auto found = scope->variables.find(name); found != scope->variables.end())
        return found->second;
    }
    const Value* global = globals_.find_name(name);
    return global != nullptr ? *global : Value();
  }

  /// For what may not be undefined, so that the error can say which it was.
  Value evaluate_defined(const Node& node) {
    Value value = evaluate(node);
    if (value.is_undefined()) fail("{} is undefined", node.name.empty() ? "a value" : node.name);
    return value;
  }

  Arguments evaluate_all(std::span<const Node> nodes) {
    Arguments arguments;
    for (const Node& node : nodes) {
      if (node.kind == Kind::keyword) {
        arguments.named.set(node.name, evaluate(node.children[0]));
      } else {
        arguments.positional.push_back(evaluate(node));
      }
    }
    return arguments;
  }

  Value compute(const Node& node) {
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::variable: return look_up(node.name);
      case Kind::list: return evaluate_all(parts).positional;
      case Kind::tuple: return Value::tuple(evaluate_all(parts).positional);
      case Kind::dict: return make_dict(evaluate_all(parts).positional);
      case Kind::attribute: return get_attribute(evaluate_defined(parts[0]), node.name);
      case Kind::item:
      case Kind::slice: return index(node);
      case Kind::call:
      case Kind::filter:
      case Kind::test: return apply(node);
      case Kind::binary: return operate(node);
      case Kind::both:
      case Kind::either: {
        Value left = evaluate(parts[0]);
        return left.is_true() == (node.kind == Kind::both) ? evaluate(parts[1]) : std::move(left);
      }
      case Kind::negation: return !evaluate(parts[0]).is_true();
      case Kind::conditional: return evaluate(parts[evaluate(parts[0]).is_true() ? 1 : 2]);
      case Kind::capture: return capture(parts[0], std::make_shared<Scope>(Scope{scope_}));
      default: return node.value;
    }
  }

  Value make_dict(const List& parts) {
    Dict members;
    for (size_t place = 0; place < parts.size(); place += 2) {
      charge(parts[place].size_bytes());
      members.set(parts[place], parts[place + 1]);
    }
    return members;
  }

  Value index(const Node& node) {
    const Value object = evaluate_defined(node.children[0]);
    const List keys = evaluate_all(std::span(node.children).subspan(1)).positional;
    charge(keys[0].size_bytes() + (object.is_string() ? object.size_bytes() : 0));
    if (node.kind == Kind::item) return get_item(object, keys[0]);
    return made(get_slice(object, keys[0], keys[1], keys[2]));
  }

  Value operate(const Node& node) {
    const Value left = evaluate(node.children[0]);
    const Value right = evaluate(node.children[1]);
    if (node.name.ends_with("in")) {
      charge(left.size_bytes() + (right.is_dict() ? 0 : right.size_bytes()));
    } else if (node.name != "+") {
      charge(std::min(left.size_bytes(), right.size_bytes()));
    }
    return made(apply_operator(node.name, left, right));
  }

  Value apply(const Node& node) {
    const Node& first = node.children[0];
    const Value subject = node.kind == Kind::call ? evaluate_defined(first) : evaluate(first);
    const Arguments arguments = evaluate_all(std::span(node.children).subspan(1));
    size_t argument_bytes = 0;
    for (const Value& value : arguments.positional)
      argument_bytes += value.size_bytes() - Value().size_bytes();
    for (const auto& [name, value] : arguments.named) argument_bytes += value.size_bytes();
    line_ = node.line;
    if (node.kind == Kind::test) {
      charge(argument_bytes);
      return apply_test(node.name, subject, arguments);
    }
    // Long conversations take these of `messages` once for each message.
    const bool is_quick = node.kind == Kind::filter && subject.is_list() &&
                          (node.name == "length" || node.name == "count");
    if (!is_quick) charge(subject.size_bytes() + argument_bytes);
    if (node.kind == Kind::filter && maps_items(node.name) && !subject.is_absent()) {
      charge(std::min<double>(static_cast<double>(subject.length()) * argument_bytes,
                              max_steps * bytes_per_step));
    }
    Value result = node.kind == Kind::call ? subject.call(arguments)
                                           : apply_filter(node.name, subject, arguments);
    if (result.is_namespace()) namespaces_.push_back(result);
    charge(result.is_namespace() ? 1024 : result.size_bytes());
    return result;
  }

  Flow execute_in(const Node& block, std::shared_ptr<Scope> scope) {
    std::swap(scope_, scope);
    const Flow flow = execute(block);
    std::swap(scope_, scope);
    return flow;
  }

  Value capture(const Node& block, std::shared_ptr<Scope> scope) {
    Output outer = std::exchange(output_, {});
    execute_in(block, std::move(scope));
    return std::exchange(output_, std::move(outer)).text;
  }

  Flow perform(const Node& node) {
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::block:
        for (const Node& statement : parts) {
          if (const Flow flow = execute(statement); flow != Flow::next) return flow;
        }
        break;
      case Kind::branch:
        for (size_t place = 0; place < parts.size(); place += 2) {
          if (evaluate(parts[place]).is_true()) return execute(parts[place + 1]);
        }
        break;
      case Kind::loop: return run_loop(node);
      case Kind::assignment: assign(parts[0], evaluate(parts[1]), *scope_); break;
      case Kind::macro: define_macro(node); break;
      case Kind::generation: {
        const size_t begin = output_.text.size();
        execute_in(parts[0], std::make_shared<Scope>(Scope{scope_}));
        output_.generations.push_back({begin, output_.text.size()});
        break;
      }
      case Kind::break_loop: return Flow::break_loop;
      case Kind::continue_loop: return Flow::continue_loop;
      default: {
        const Value value = evaluate(node);
        charge(value.size_bytes());
        append(output_.text, value.to_string());
      }
    }
    return Flow::next;
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    charge(target.name.size());
    if (target.kind == Kind::variable) {
      scope.variables[target.name] = value;
    } else if (target.kind == Kind::attribute) {
      evaluate(target.children[0]).set_attribute(target.name, value);
    } else {
      if (target.kind != Kind::tuple) fail("only a name can be assigned to");
      const List items = value.items();
      if (items.size() != target.children.size()) {
        fail("cannot unpack {} values into {} names", items.size(), target.children.size());
      }
      for (size_t place = 0; place < items.size(); ++place)
        assign(target.children[place], items[place], scope);
    }
  }

  Flow run_loop(const Node& node) {
    const std::shared_ptr<Scope> outer = scope_;
    const auto enter_item = [&](const Value& item) {
      scope_ = std::make_shared<Scope>(Scope{outer});
      assign(node.children[0], item, *scope_);
    };
    List items = evaluate(node.children[1]).items();
    std::erase_if(items, [&](const Value& item) {
      enter_item(item);
      return !evaluate(node.children[2]).is_true();
    });
    for (size_t place = 0; place < items.size(); ++place) {
      enter_item(items[place]);
      scope_->variables["loop"] = loop_state(items, place);
      charge(1024);
      if (execute(node.children[3]) == Flow::break_loop) break;
    }
    scope_ = outer;
    return items.empty() ? execute_in(node.children[4], std::make_shared<Scope>(Scope{outer}))
                         : Flow::next;
  }

  static Value loop_state(const List& items, size_t place) {
    const size_t left = items.size() - place;
    return Dict{{"index", place + 1},
                {"index0", place},
                {"revindex", left},
                {"revindex0", left - 1},
                {"first", place == 0},
                {"last", left == 1},
                {"length", items.size()},
                {"previtem", place > 0 ? items[place - 1] : Value()},
                {"nextitem", left > 1 ? items[place + 1] : Value()}};
  }

  void define_macro(const Node& node) {
    // The scope holds the macro, so the macro may not hold the scope.
    const auto call = [this, &node, home = std::weak_ptr(scope_)](const Arguments& arguments) {
      const auto parameters = std::span(node.children).subspan(1);
      if (arguments.positional.size() > parameters.size())
        fail("{} takes at most {} arguments", node.name, parameters.size());
      const auto caller = std::exchange(scope_, std::make_shared<Scope>(Scope{home.lock()}));
      for (size_t place = 0; place < parameters.size(); ++place) {
        const Node& parameter = parameters[place];
        scope_->variables[parameter.name] =
            arguments.get(place, parameter.name, evaluate(parameter.children[0]));
      }
      return capture(node.children[0], std::exchange(scope_, caller));
    };
    scope_->variables[node.name] = Value::function(call);
  }

  const Dict& globals_;
  std::shared_ptr<Scope> scope_ = std::make_shared<Scope>();
  List namespaces_;
  Output output_;
  size_t steps_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

Output render(const Node& program, const Dict& variables, std::string_view name) {
  Interpreter interpreter(variables);
  try {
    return interpreter.run(program);
  } catch (const Error& error) {
    fail("{}, line {}: {}", name, interpreter.line(), error.what());
  }
}

}  // namespace ingot::jinja
