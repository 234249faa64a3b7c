#include "server/media.h"

#include <fmt/format.h>

#include <semaphore>

#include "formats/base64.h"
#include "server/api_error.h"

namespace ingot::server {
namespace {

constexpr size_t max_percepts = 100;

/// A small file can take half a GiB once it is decoded, so few are at a time.
class DecodingTurn {
 public:
  DecodingTurn() { turns().acquire(); }
  ~DecodingTurn() { turns().release(); }
  DecodingTurn(const DecodingTurn&) = delete;
  DecodingTurn& operator=(const DecodingTurn&) = delete;

 private:
  static std::counting_semaphore<>& turns() {
    static std::counting_semaphore<> all(4);
    return all;
  }
};

std::string bytes_of_base64(const JsonValue& text) {
  std::optional<std::string> bytes = from_base64(text.text());
  if (!bytes) text.reject("but should be base64");
  return *std::move(bytes);
}

std::string bytes_in(const JsonValue& part, const std::string& type) {
  if (type == "input_audio") return bytes_of_base64(part[type]["data"]);
  constexpr const char* refusal =
      "but should be the data itself, in base64. This server fetches nothing.";
  if (type == "image") {
    if (part["source"]["type"].text_or("") != "base64") part["source"]["type"].reject(refusal);
    return bytes_of_base64(part["source"]["data"]);
  }
  const JsonValue given = part[type == "audio_url" ? type : "image_url"];
  const JsonValue url = given.is_object() ? given["url"] : given;
  std::optional<std::string> bytes = from_data_url(url.text_or(""));
  if (!bytes) url.reject(refusal);
  return *std::move(bytes);
}

}  // namespace

Json Media::take(const JsonValue& part) {
  const std::string type = part.is_object() && part["type"].is_text() ? part["type"].text() : "";
  const bool is_picture = type == "image" || type == "image_url" || type == "input_image";
  if (!is_picture && type != "input_audio" && type != "audio_url") return {};
  if (!service_.senses) part["type"].reject("which is not text, and " + service_.media_refusal);
  if (percepts.size() == max_percepts)
    throw Error(fmt::format("a request can have at most {} pictures and sounds", max_percepts));
  const std::string bytes = bytes_in(part, type);
  const DecodingTurn turn;
  percepts.push_back(
      is_picture ? service_.senses->see(Image::decode(bytes, part.key()))
                 : service_.senses->hear(Sound::decode(bytes, part.key(), Senses::max_seconds)));
  row_count_ += percepts.back().row_count;
  if (row_count_ > service_.context) {
    throw ApiError(
        400, "context_length_exceeded",
        fmt::format("the pictures and sounds have at least {} tokens and the context is {}",
                    row_count_, service_.context));
  }
  return {{"type", is_picture ? "image" : "audio"}};
}

}  // namespace ingot::server
