#include "server/origins.h"

#include <algorithm>

#include "formats/ascii.h"

namespace ingot::server {
namespace {

bool has_only(std::string_view text, std::string_view others) {
  return std::ranges::all_of(text, [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
           others.find(letter) != std::string_view::npos;
  });
}

}  // namespace

std::optional<std::string> origin_of(std::string_view url) {
  if (url.ends_with('/')) url.remove_suffix(1);
  std::string origin = lower_case(std::string(url));
  const size_t mark = origin.find("://");
  if (mark == 0 || mark == std::string::npos || mark + 3 == origin.size()) return std::nullopt;
  const std::string scheme = origin.substr(0, mark);
  if (!has_only(scheme, "+.-") || !has_only(origin.substr(mark + 3), "._-:[]")) return std::nullopt;
  if ((scheme == "http" && origin.ends_with(":80")) ||
      (scheme == "https" && origin.ends_with(":443")))
    origin.erase(origin.rfind(':'));
  return origin;
}

bool is_from(const std::vector<std::string>& origins, const Request& request) {
  return std::ranges::count(origins, request.header("Origin")) > 0;
}

Response preflight(const Request& request) {
  // Clients add headers of their own, and a wildcard would not cover Authorization.
  const std::string wanted = lower_case(request.header("Access-Control-Request-Headers"));
  return {.status = 204,
          .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                      {"Access-Control-Allow-Headers", has_only(wanted, "._-, ") ? wanted : ""},
                      {"Access-Control-Allow-Private-Network", "true"},
                      {"Access-Control-Max-Age", "600"}}};
}

void share_with_page(const Request& request, Response& response) {
  response.headers["Access-Control-Allow-Origin"] = request.header("Origin");
  response.headers["Access-Control-Expose-Headers"] = "*";
  response.headers["Vary"] = "Origin";
}

}  // namespace ingot::server
