#include <fmt/format.h>

#include <algorithm>

#include "text/grammar/gbnf.h"
#include "text/grammar/schema/writer.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

// Of the names that the patterns of one object tell apart.
constexpr size_t max_regions = 64;
// Counting members takes a rule for each member and each count.
constexpr int64_t max_counting_rules = 4096;

/// Names that are in the same patterns.
struct Region {
  Language names;
  std::vector<const Language*> patterns;
};

std::vector<Region> split(Language names, const std::vector<const Language*>& patterns,
                          Budget& budget) {
  std::vector<Region> regions = {{std::move(names)}};
  for (const Language* pattern : patterns) {
    std::vector<Region> finer;
    for (Region& region : regions) {
      finer.push_back({region.names.intersection(pattern->complement(), budget), region.patterns});
      region.patterns.push_back(pattern);
      finer.push_back({region.names.intersection(*pattern, budget), region.patterns});
    }
    std::erase_if(finer, [](const Region& region) { return region.names.is_empty(); });
    if (finer.size() > max_regions) throw Inexpressible();
    regions = std::move(finer);
  }
  return regions;
}

/// For a region's members, if the shape is written with any.
std::optional<Conjunction> value_in(const Shape& shape,
                                    const std::vector<const Language*>& patterns) {
  bool is_asked_for = !shape.lists_properties || shape.least.count > std::ssize(shape.members);
  Conjunction value;
  for (const Constraint* selector : shape.selectors) {
    const bool matches =
        std::ranges::find_first_of(selector->languages, patterns) != selector->languages.end();
    if (matches != (selector->kind == Constraint::Kind::matching)) continue;
    if (is_never(*selector->parts[0])) return std::nullopt;
    is_asked_for = true;
    conjoin(value, {selector->parts[0]});
  }
  return is_asked_for ? std::optional(value) : std::nullopt;
}

std::string member_gbnf(std::string_view name, std::string_view value) {
  return fmt::format(R"({} ":" " "? {})", name, value);
}

}  // namespace

/// One that is not among the shape's own. Is empty if there is none.
std::string SchemaWriter::write_other_member(const Shape& shape,
                                             const std::vector<Strings>& names) {
  if (shape.keeps_to_members()) return {};
  std::vector<std::string_view> own;
  own.reserve(shape.members.size());
  for (const Shape::Member& member : shape.members) own.push_back(member.name);
  std::vector<const Language*> patterns;
  for (const Constraint* selector : shape.selectors) {
    for (const Language* pattern : selector->languages) {
      if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
    }
  }
  if (own.empty() && patterns.empty() && shape.names.empty()) {
    const std::optional<Conjunction> value = value_in(shape, {});
    return value ? rules_.rule_for(member_gbnf("string", rule_for(*value))) : "";
  }
  std::vector<std::string> choices;
  try {
    const Language others = Language::of_words(own, budget_).complement();
    for (const auto& [allowed, most] : names) {
      for (const Region& region : split(others.intersection(allowed, budget_), patterns, budget_)) {
        const std::optional<Conjunction> value = value_in(shape, region.patterns);
        if (!value) continue;
        choices.push_back(member_gbnf(rules_.texts_of(region.names, most, true), rule_for(*value)));
      }
    }
  } catch (const Inexpressible&) {
    if (shape.selectors.empty()) return {};
    // Any member is then allowed, which may even repeat one of the shape's own.
    for (const Constraint* selector : shape.selectors) leave_unenforced(*selector);
    for (const Literal& name : shape.names) leave_unenforced(*name.constraint);
    return "member";
  }
  return choices.empty() ? "" : rules_.any_of(choices);
}

/// The shape's own members come in their order, and then any others. Each place has a rule for each
/// count of the members before it, as far as that count matters.
std::string SchemaWriter::write_object(const Shape& shape) {
  std::vector<Strings> names;
  for (const Shape& name : shaper_.shapes_of(shape.names)) {
    if (name.type != string_type) continue;
    for (const Constraint* constraint : name.unenforced) leave_unenforced(*constraint);
    names.push_back(strings_of(name));
  }
  shape_budget_.spend(shape.weight() * names.size());
  const std::string other = write_other_member(shape, names);

  const int64_t own_count = std::ssize(shape.members);
  int64_t least = shape.least.count;
  int64_t most = other.empty() && shape.most.count >= own_count ? no_limit : shape.most.count;
  const auto top_count = [&] {
    return std::max<int64_t>(1, std::min(own_count, most == no_limit ? least : most));
  };
  const int64_t required_count =
      std::ranges::count(shape.members, true, &Shape::Member::is_required);
  if (required_count >= least) least = 0;
  if (top_count() > 1 && top_count() * own_count > max_counting_rules) {
    if (least > 1) leave_unenforced(*shape.least.source);
    if (most != no_limit) leave_unenforced(*shape.most.source);
    least = std::min<int64_t>(least, 1);
    most = no_limit;
  }
  // Two of the other members may have one name, and would then count once.
  if (!other.empty() && least > required_count + 1) leave_unenforced(*shape.least.source);

  const int64_t top = top_count();
  std::vector<std::string> rests(top + 1);  // Of the object, by the count so far.
  for (int64_t count = top; count > 0; --count) {
    const int64_t missing = std::max<int64_t>(least - count, 0);
    rests[count] =
        other.empty() ? (missing > 0 ? Rules::nothing : R"(space "}")")
        : count > most
            ? Rules::nothing
            : rules_.rule_for(fmt::format(R"((comma {}){{{}}} {} space "}}")", other, missing,
                                          repeated("comma " + other, most - count - missing)));
  }
  rests[0] = least > 0 ? Rules::nothing : R"("}")";
  if (!other.empty())
    rests[0] = rules_.rule_for(fmt::format("{} | space {} {}", rests[0], other, rests[1]));

  for (int64_t place = own_count - 1; place >= 0; --place) {
    const Shape::Member& member = shape.members[place];
    const bool may_be_named = std::ranges::any_of(names, [&](const Strings& strings) {
      return strings.language.contains(member.name) &&
             std::ssize(to_code_points(member.name)) <= strings.most;
    });
    if (member.is_required && !may_be_named) return Rules::nothing;
    if (member.is_absent || !may_be_named) continue;
    const std::string text = rules_.rule_for(
        member_gbnf(literal_gbnf(jinja::to_json(member.name)), rule_for(shape.value_of(member))));
    for (int64_t count = 0; count <= std::min(top, place); ++count) {
      std::vector<std::string> choices;
      if (count < most) {
        choices.push_back(fmt::format("{} {} {}", count == 0 ? "space" : "comma", text,
                                      rests[std::min(count + 1, top)]));
      }
      if (!member.is_required) choices.push_back(rests[count]);
      rests[count] = rules_.any_of(choices);
    }
  }
  return R"("{" )" + rests[0];
}

}  // namespace ingot::grammar
