#include "text/grammar/program.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/error.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

using enum Step::Kind;

constexpr size_t max_steps = 1 << 20;
constexpr int32_t dead_step = 2;

/// Writes steps backwards: each function is given what follows, and returns its own first step.
class Builder {
 public:
  std::vector<Step> take_steps() { return std::move(steps_); }

  int32_t build(const Expression& expression, int32_t next) {
    count();
    int32_t first = dead_step;
    switch (expression.kind) {
      case Expression::Kind::text: return add_bytes(expression.text, expression.text, next);
      case Expression::Kind::token: return add({token, next, expression.index});
      case Expression::Kind::rule: return add({call, next, expression.index});
      case Expression::Kind::room: return add({room, next, expression.index});
      case Expression::Kind::take: return add({take, next, expression.index});
      case Expression::Kind::repetition: return add_repetition(expression, next);
      case Expression::Kind::sequence:
        for (const Expression& part : std::views::reverse(expression.parts))
          next = build(part, next);
        return next;
      case Expression::Kind::choice:
        for (const Expression& part : expression.parts) first = either(first, build(part, next));
        break;
      case Expression::Kind::characters:
        for (const auto& [low, high] : expression.characters.ranges())
          first = either(first, add_range(low, high, next));
    }
    return first;
  }

 private:
  /// Repeating what is empty makes no steps, so expressions are counted as well.
  void count() {
    if (steps_.size() > max_steps || ++work_ > 4 * max_steps) {
      fail("the grammar has more than {} steps once its repetitions are written out", max_steps);
    }
  }

  int32_t add(Step step) {
    count();
    steps_.push_back(step);
    return static_cast<int32_t>(steps_.size() - 1);
  }

  int32_t either(int32_t first, int32_t second) {
    return first == dead_step ? second : add({Step::Kind::fork, first, second});
  }

  int32_t add_bytes(std::string_view lows, std::string_view highs, int32_t next) {
    for (size_t place = lows.size(); place-- > 0;) {
      next = add(
          {bytes, next, 0, static_cast<uint8_t>(lows[place]), static_cast<uint8_t>(highs[place])});
    }
    return next;
  }

  /// Cuts a range until each part is all the combinations of one range for each of its bytes.
  int32_t add_range(char32_t low, char32_t high, int32_t next) {
    const auto cut_after = [&](char32_t last) {
      return either(add_range(low, last, next), add_range(last + 1, high, next));
    };
    for (const char32_t last_of_length : {0x7F, 0x7FF, 0xFFFF}) {
      if (low <= last_of_length && high > last_of_length) return cut_after(last_of_length);
    }
    for (const char32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {
      if (high < 0x80 || (low | tail) == (high | tail)) break;
      if ((low & tail) != 0) return cut_after(low | tail);
      if ((high & tail) != tail) return cut_after((high & ~tail) - 1);
    }
    return add_bytes(to_utf8(low), to_utf8(high), next);
  }

  int32_t add_repetition(const Expression& expression, int32_t next) {
    const Expression& part = expression.parts[0];
    int32_t first = next;
    int32_t required = expression.least;
    if (expression.most == Expression::unbounded) {
      first = add({Step::Kind::fork, next});
      const int32_t body = build(part, first);
      steps_[first].other = body;
      if (required-- > 0) first = body;
    }
    for (int32_t count = expression.least; count < expression.most; ++count)
      first = either(next, build(part, first));
    while (required-- > 0) first = build(part, first);
    return first;
  }

  std::vector<Step> steps_ = {{finish}, {end}, {dead}};
  size_t work_ = 0;
};

bool is_about_room(const Step& step) { return step.kind == room || step.kind == take; }

/// Whether each step can reach its rule's finish: by some text or, without `takes_text`, by none.
std::vector<bool> can_finish(const Program& program, bool takes_text) {
  std::vector<std::vector<int32_t>> dependents(program.steps.size());
  std::vector<int8_t> missing(program.steps.size(), 1);
  for (int32_t index = 0; index < std::ssize(program.steps); ++index) {
    const Step& step = program.steps[index];
    const bool branches = step.kind == Step::Kind::fork || step.kind == call;
    if (branches || is_about_room(step) ||
        (takes_text && (step.kind == bytes || step.kind == token)))
      dependents[step.next].push_back(index);
    if (branches)
      dependents[step.kind == call ? program.entries[step.other] : step.other].push_back(index);
    if (step.kind == call) missing[index] = 2;
  }
  std::vector<bool> result(program.steps.size());
  for (std::vector<int32_t> found = {Program::finish, Program::end}; !found.empty();) {
    const int32_t index = found.back();
    found.pop_back();
    result[index] = true;
    for (const int32_t dependent : dependents[index]) {
      if (--missing[dependent] == 0) found.push_back(dependent);
    }
  }
  return result;
}

/// For each rule, those that it can call before it takes a byte.
std::vector<std::vector<int32_t>> find_first_calls(const Program& program) {
  const std::vector<bool> can_be_empty = can_finish(program, false);
  std::vector<bool> seen(program.steps.size());
  std::vector<std::vector<int32_t>> calls;
  for (const int32_t entry : program.entries) {
    std::vector<int32_t>& called = calls.emplace_back();
    for (std::vector<int32_t> open = {entry}; !open.empty();) {
      const int32_t index = open.back();
      open.pop_back();
      if (seen[index]) continue;
      seen[index] = true;
      const Step& step = program.steps[index];
      if (step.kind == Step::Kind::fork) open.insert(open.end(), {step.next, step.other});
      if (is_about_room(step)) open.push_back(step.next);
      if (step.kind != call) continue;
      called.push_back(step.other);
      if (can_be_empty[program.entries[step.other]]) open.push_back(step.next);
    }
  }
  return calls;
}

/// A depth-first search finishes callees before callers, so numbers are given from the last down.
void order_rules(Program& program, const std::vector<Rule>& rules) {
  constexpr int32_t unseen = -1;
  constexpr int32_t open = -2;
  std::vector<std::vector<int32_t>> calls = find_first_calls(program);
  std::vector<int32_t> numbers(rules.size(), unseen);
  auto unused = static_cast<int32_t>(rules.size());
  for (int32_t first = 0; first < std::ssize(rules); ++first) {
    if (numbers[first] != unseen) continue;
    for (std::vector<int32_t> path = {first}; !path.empty();) {
      const int32_t rule = path.back();
      numbers[rule] = calls[rule].empty() ? --unused : open;
      if (calls[rule].empty()) {
        path.pop_back();
        continue;
      }
      const int32_t callee = calls[rule].back();
      calls[rule].pop_back();
      if (numbers[callee] == open)
        fail("the grammar's rule {} is left-recursive", rules[callee].name);
      if (numbers[callee] == unseen) path.push_back(callee);
    }
  }
  const std::vector<int32_t> entries = program.entries;
  for (size_t rule = 0; rule < rules.size(); ++rule) program.entries[numbers[rule]] = entries[rule];
  for (Step& step : program.steps) {
    if (step.kind == call) step.other = numbers[step.other];
  }
}

}  // namespace

Program compile(const std::vector<Rule>& rules) {
  Program program;
  Builder builder;
  for (const Rule& rule : rules)
    program.entries.push_back(builder.build(rule.body, Program::finish));
  program.start = builder.build({.kind = Expression::Kind::rule}, Program::end);
  program.steps = builder.take_steps();
  order_rules(program, rules);

  // With these gone, every text that a matcher allows can be completed.
  const std::vector<bool> alive = can_finish(program, true);
  if (!alive[program.start]) fail("no text matches the grammar");
  std::array<bool, 257> starts_class{};
  for (size_t index = 0; index < alive.size(); ++index) {
    Step& step = program.steps[index];
    if (!alive[index]) step.kind = dead;
    if (step.kind == take) program.largest_take = std::max(program.largest_take, step.other);
    if (step.kind == bytes) starts_class[step.low] = starts_class[step.high + 1] = true;
  }
  for (size_t byte = 1; byte < 256; ++byte) {
    program.byte_classes[byte] = program.byte_classes[byte - 1] + (starts_class[byte] ? 1 : 0);
  }
  return program;
}

}  // namespace ingot::grammar
