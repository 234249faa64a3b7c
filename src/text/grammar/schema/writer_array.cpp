#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "text/grammar/gbnf.h"
#include "text/grammar/schema/writer.h"
#include "text/jinja/json.h"

namespace ingot::grammar {
namespace {

// There are rules for each subset of either.
constexpr size_t max_witnesses = 3;
constexpr size_t max_set_values = 8;

std::string_view closing(bool is_empty) { return is_empty ? R"("]")" : R"(space "]")"; }
std::string_view separator(bool is_first) { return is_first ? "space" : "comma"; }

}  // namespace

/// An item that passes the witnesses whose bits are set.
std::string SchemaWriter::write_item(const Shape& shape, int64_t index, unsigned witnesses) {
  Conjunction item = index < std::ssize(shape.leading) ? shape.leading[index] : shape.other_items;
  for (size_t bit = 0; witnesses >> bit != 0; ++bit) {
    if ((witnesses >> bit & 1) == 0) continue;
    if (index < shape.witnesses[bit].first) return Rules::nothing;
    conjoin(item, shape.witnesses[bit].literal);
  }
  return rule_for(item);
}

/// The first items are counted by rules, and the others by the room. Each place has a rule for
/// each set of the witnesses that are still missing.
std::string SchemaWriter::write_array(const Shape& shape) {
  const int64_t most = shape.most.count;
  if (shape.unique != nullptr && most > 1) {
    if (std::optional<std::string> set = write_set(shape)) return std::move(*set);
    leave_unenforced(*shape.unique);
  }
  const size_t witness_count = std::min(shape.witnesses.size(), max_witnesses);
  for (size_t index = witness_count; index < shape.witnesses.size(); ++index)
    leave_unenforced(*shape.witnesses[index].literal.constraint);
  int64_t counted = std::max<int64_t>({std::ssize(shape.leading), shape.least.count, 1});
  if (most <= counted + static_cast<int64_t>(witness_count)) counted = most;

  // The rest of the array, from one place on. `take` is given how many witnesses an item leaves.
  std::vector<std::string> rests(size_t{1} << witness_count);
  const auto choices_at = [&](int64_t index, unsigned missing, unsigned least_found,
                              const auto& take) {
    std::vector<std::string> choices;
    for (unsigned found = least_found; found <= missing && index < most; ++found) {
      if ((found & missing) != found) continue;
      choices.push_back(fmt::format("{} {} {} {}", take(missing & ~found), separator(index == 0),
                                    write_item(shape, index, found), rests[missing & ~found]));
    }
    if (missing == 0 && index >= shape.least.count) choices.emplace_back(closing(index == 0));
    return rules_.any_of(choices);
  };
  const bool is_limited = most <= max_room;
  const auto take = [&](unsigned missing) {
    return is_limited ? fmt::format("<take {}>", 1 + std::popcount(missing)) : "";
  };
  for (unsigned missing = 0; missing < rests.size(); ++missing) {
    rests[missing] = choices_at(counted, missing, 1, take);
    if (counted == most) continue;
    rests[missing] = rules_.rule_for(fmt::format("({} comma {})* {}", take(missing),
                                                 write_item(shape, counted, 0), rests[missing]));
  }
  for (std::string& rest : rests) {
    if (is_limited && counted < most) rest = fmt::format("<room {}> {}", most - counted, rest);
  }
  for (int64_t index = counted - 1; index >= 0; --index) {
    std::vector<std::string> earlier(rests.size());
    for (unsigned missing = 0; missing < rests.size(); ++missing)
      earlier[missing] = choices_at(index, missing, 0, [](unsigned) { return ""; });
    rests = std::move(earlier);
  }
  return R"("[" )" + rests.back();
}

/// An array of distinct items, if those come from a short list.
std::optional<std::string> SchemaWriter::write_set(const Shape& shape) {
  if (!shape.leading.empty() || !shape.witnesses.empty()) return std::nullopt;
  jinja::List values;
  for (const Shape& item : shaper_.shapes_of(shape.other_items)) {
    const std::optional<jinja::List> listed = item.listed_values(true);
    if (!listed || listed->empty() || !item.unenforced.empty()) return std::nullopt;
    for (const jinja::Value& value : *listed) {
      if (std::ranges::count(values, value) == 0) values.push_back(value);
      if (values.size() > max_set_values) return std::nullopt;
    }
  }
  std::vector<std::string> texts;
  for (const jinja::Value& value : values)
    texts.push_back(rules_.rule_for(literal_gbnf(jinja::to_json(value))));

  std::vector<std::string> rests(size_t{1} << values.size());  // By the set that is written.
  for (size_t written = rests.size(); written-- > 0;) {
    const int count = std::popcount(written);
    std::vector<std::string> items;
    for (size_t bit = 0; bit < values.size() && count < shape.most.count; ++bit) {
      if ((written >> bit & 1) == 0)
        items.push_back(texts[bit] + " " + rests[written | size_t{1} << bit]);
    }
    rests[written] = rules_.rule_for(
        fmt::format("{} {} | {}", separator(count == 0), rules_.any_of(items),
                    count >= shape.least.count ? closing(count == 0) : Rules::nothing));
  }
  return R"("[" )" + rests[0];
}

}  // namespace ingot::grammar
