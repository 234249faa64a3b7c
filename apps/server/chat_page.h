#pragma once

#include <optional>

#include "server/http.h"

namespace ingot::server {

/// The page at "/", or one of its files under "/chat/".
std::optional<Response> chat_page_file(std::string_view path);

}  // namespace ingot::server
