#include "text/grammar/schema/formats.h"

#include <fmt/format.h>

namespace ingot::grammar {
namespace {

std::string date() {
  constexpr std::string_view fourth = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(
      R"(((?!0000)\d{{4}}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|(\d\d{0}|{0}00)-02-29))",
      fourth);
}

constexpr std::string_view time_of_day =
    R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";

/// ISO 8601's, whose seconds may have a fraction, as those of pydantic's timedelta do.
std::string duration() {
  return fmt::format(R"(P({0}W|(?!$)({0}Y)?({0}M)?({0}D)?(T(?!$)({0}H)?({0}M)?({0}(\.{0})?S)?)?))",
                     R"(\d{1,9})");
}

std::string ipv4() {
  return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
}

/// Eight groups, of which the last two may be an IPv4 address, and "::" stands for one or more.
std::string ipv6() {
  constexpr std::string_view group = "[0-9a-fA-F]{1,4}";
  std::string before_last = fmt::format("({}:){{6}}", group);
  std::string others;
  for (int count = 0; count < 8; ++count) {
    const std::string start = count == 0 ? "::" : fmt::format("({}:){{{}}}:", group, count);
    if (count <= 5) before_last += fmt::format("|{}({}:){{0,{}}}", start, group, 5 - count);
    others += count < 7 ? fmt::format("|{}({})?", start, group) : "|" + start;
  }
  return fmt::format("(({0})({1}:{1}|{2}){3})", before_last, group, ipv4(), others);
}

/// RFC 3986's.
std::string uri(bool may_be_relative) {
  const auto character = [](std::string_view more) {
    return fmt::format(R"(([\w.~!$&'()*+,;={}-]|%[0-9a-fA-F]{{2}}))", more);
  };
  const std::string path = fmt::format("(/{}*)?", character(":@/"));
  const std::string from_root =
      fmt::format(R"(//({}*@)?(\[{}\]|{}*)(:\d*)?{}|/?|/{}+{})", character(":"), ipv6(),
                  character(""), path, character(":@"), path);
  const std::string scheme = "[a-zA-Z][a-zA-Z0-9+.-]*:";
  return fmt::format(R"((({0}){1}({2})|({0}{3}+{4}){5})(\?{6}*)?(#{6}*)?)", scheme,
                     may_be_relative ? "?" : "", from_root, character(":@"), path,
                     may_be_relative ? "|" + character("@") + "+" + path : "", character(":@/?"));
}

std::string uuid(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version,
                     variant);
}

}  // namespace

std::optional<Format> find_format(std::string_view name) {
  const auto whole = [](std::string_view pattern, int64_t max_length = INT64_MAX) {
    return Format{fmt::format("^({})$", pattern), max_length};
  };
  if (name == "date") return whole(date());
  if (name == "time") return whole(time_of_day);
  if (name == "date-time") return whole(fmt::format("{}T{}", date(), time_of_day));
  if (name == "duration") return whole(duration());
  if (name == "ipv4") return whole(ipv4());
  if (name == "ipv6") return whole(ipv6());
  if (name == "uri" || name == "uri-reference") return whole(uri(name != "uri"));
  if (name == "json-pointer") return whole("(/([^/~]|~[01])*)*");
  if (name == "uuid") return whole(uuid("[0-9a-fA-F]", "[0-9a-fA-F]"));
  // pydantic names the version.
  if (name.size() == 5 && name >= "uuid1" && name <= "uuid8")
    return whole(uuid(name.substr(4), "[89abAB]"));
  if (name == "hostname") {
    return whole(fmt::format(R"({0}(\.{0})*)", "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"), 253);
  }
  if (name == "email") {
    return whole(fmt::format(R"({0}(\.{0})*@{1}(\.{1})+)", R"([\w!#$%&'*+/=?^`{|}~-]+)",
                             "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*"),
                 254);
  }
  return std::nullopt;
}

}  // namespace ingot::grammar
