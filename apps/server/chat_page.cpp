#include "server/chat_page.h"

namespace ingot::server {

std::optional<Response> chat_page_file(std::string_view path) {
  static const std::map<std::string_view, std::string_view> files = {
#include "chat_files.inc"
  };
  const auto file = files.find(path == "/" ? "/chat/index.html" : path);
  if (file == files.end() || path.ends_with(".html")) return std::nullopt;
  const std::string type = path == "/" ? "html" : path.ends_with(".css") ? "css" : "javascript";
  return Response{.body = std::string(file->second),
                  .content_type = "text/" + type + "; charset=utf-8",
                  .headers = {{"Cache-Control", "no-cache"}}};
}

}  // namespace ingot::server
