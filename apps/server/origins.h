#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/http.h"

namespace ingot::server {

/// As a browser would send it, if `url` is a scheme and a host, with perhaps a port.
std::optional<std::string> origin_of(std::string_view url);

/// Whether the request comes from a page of one of `origins`.
bool is_from(const std::vector<std::string>& origins, const Request& request);

/// The answer to a browser that asks what such a page may send.
Response preflight(const Request& request);

/// Lets the page that sent the request read the response.
void share_with_page(const Request& request, Response& response);

}  // namespace ingot::server
