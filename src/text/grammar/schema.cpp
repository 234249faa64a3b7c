#include "text/grammar/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "text/grammar/schema/reader.h"
#include "text/grammar/schema/writer.h"

namespace ingot::grammar {

std::string SchemaCompiler::add(const jinja::Value& schema) {
  const SchemaReader reader(schema, languages_);
  SchemaWriter writer(rules_, shapes_, languages_);
  std::string name;
  try {
    name = writer.write(*reader.root());
  } catch (const Inexpressible&) {
    fail("the schema is too complex");
  }
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const Constraint* constraint : writer.unenforced()) {
    if (seen.emplace(constraint->keyword, constraint->place).second)
      unenforced_.push_back({std::string(constraint->keyword), std::string(constraint->place)});
  }
  return name;
}

bool suits_strict(std::span<const UnenforcedKeyword> unenforced) {
  return std::ranges::all_of(unenforced, [](const UnenforcedKeyword& each) {
    return each.keyword == "format" || each.keyword == "uniqueItems";
  });
}

std::string describe(std::span<const UnenforcedKeyword> unenforced) {
  constexpr size_t most = 8;
  std::string text = "the reply may break keywords of the schema that are not enforced";
  for (size_t index = 0; index < std::min(unenforced.size(), most); ++index) {
    const auto& [keyword, place] = unenforced[index];
    text += fmt::format("{} {} at {:?}", index == 0 ? ':' : ',', keyword, place);
  }
  return unenforced.size() > most ? fmt::format("{} and {} more", text, unenforced.size() - most)
                                  : text;
}

}  // namespace ingot::grammar
