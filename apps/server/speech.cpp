#include "server/speech.h"

#include <charconv>

#include "core/error.h"

namespace ingot::server {
namespace {

constexpr int64_t max_seconds = 60 * 60;

std::string field_or(const Request& request, const char* name, std::string_view fallback) {
  const auto found = request.form.find(name);
  return std::string(found != request.form.end() ? found->second : fallback);
}

void refuse_unimplemented(const Request& request) {
  for (const auto& [name, value] : request.form) {
    double number = 1;
    std::from_chars(value.data(), value.data() + value.size(), number);
    const bool is_followed =
        name == "temperature" ? number == 0
        : name == "stream"    ? value == "false"
        : name.starts_with("timestamp_granularities")
            ? value == "segment"
            : !name.starts_with("include") && !name.starts_with("known_speaker");
    if (!is_followed) fail("{:.80} is {:.80?}, which is not implemented", name, value);
  }
}

}  // namespace

Json to_json(const Transcript& transcript) {
  Json segments = Json::array();
  for (const auto& [start, end, text, ids] : transcript.segments)
    segments.push_back(
        {{"id", segments.size()}, {"start", start}, {"end", end}, {"text", text}, {"tokens", ids}});
  return {{"text", transcript.text},
          {"language", transcript.language},
          {"duration", transcript.seconds},
          {"segments", segments}};
}

Response answer_speech(const Service& service, const Request& request, Worker& worker) {
  if (!service.transcriber) fail("this model does not transcribe. Serve a Whisper model.");
  const auto file = request.form.find("file");
  if (file == request.form.end()) fail("the request needs a file, as multipart/form-data");
  refuse_unimplemented(request);
  const std::string format = field_or(request, "response_format", "json");
  const bool has_timestamps = format == "srt" || format == "vtt" || format == "verbose_json";
  if (!has_timestamps && format != "json" && format != "text")
    fail("response_format is {:.80?}, but should be json, text, srt, vtt or verbose_json", format);
  const TranscribeOptions options{
      .language = field_or(request, "language", ""),
      .translates = request.path.ends_with("translations"),
      .has_timestamps = has_timestamps,
      .prompt = field_or(request, "prompt", ""),
      .on_progress = [&](double) { require_wanted(request.is_abandoned()); }};
  service.transcriber->check(options);

  // Only one request at a time has its samples.
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  require_wanted(request.is_abandoned());
  const Sound sound = Sound::decode(file->second, "the file", max_seconds);
  Transcript transcript;
  compute(worker, request.is_abandoned, "transcription_failed",
          [&] { transcript = (*service.transcriber)(sound, options); });
  if (format == "json") return json_response({{"text", transcript.text}});
  if (format == "verbose_json") return json_response(to_json(transcript));
  return {.body = format == "srt"   ? to_srt(transcript)
                  : format == "vtt" ? to_vtt(transcript)
                                    : transcript.text + "\n",
          .content_type = "text/plain; charset=utf-8"};
}

}  // namespace ingot::server
