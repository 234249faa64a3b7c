#pragma once

#include <map>
#include <string>

#include "text/jinja/value.h"

namespace ingot::grammar {

/// Finds what a `$ref` names within one document, by pointer, `$id` or anchor. Nothing is fetched.
class References {
 public:
  /// `id_keyword` is "id" in the oldest drafts.
  References(jinja::Value root, std::string_view id_keyword);

  /// The target of `schema`'s own reference. It is an error if there is none.
  jinja::Value follow(const jinja::Value& schema) const;

 private:
  void index(const jinja::Value& value, std::string base);

  jinja::Value root_;
  std::string_view id_keyword_;
  std::map<std::string, jinja::Value> named_;
  std::map<const jinja::Dict*, std::string> bases_;  // Of the schemas that refer.
};

}  // namespace ingot::grammar
