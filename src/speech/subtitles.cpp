#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ingot/speech.h"
#include "text/words.h"

namespace ingot {
namespace {

std::string clock_of(double seconds, char point) {
  const int64_t all = std::llround(seconds * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", all / 3600000, all / 60000 % 60, all / 1000 % 60,
                     point, all % 1000);
}

std::string cue_of(const Segment& segment, char point, std::string text) {
  // An empty line would end the cue.
  std::ranges::replace_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  return fmt::format("{} --> {}\n{}\n\n", clock_of(segment.start, point),
                     clock_of(segment.end, point), text);
}

}  // namespace

std::string to_srt(const Transcript& transcript) {
  std::string all;
  for (int number = 0; const Segment& segment : transcript.segments) {
    if (segment.text.empty()) continue;
    // The format has no escapes, and players take these for tags and times.
    const std::string text =
        replace_all(replace_all(replace_all(segment.text, "<", "‹"), ">", "›"), "{\\", "{ \\");
    all += fmt::format("{}\n{}", ++number, cue_of(segment, ',', text));
  }
  return all;
}

std::string to_vtt(const Transcript& transcript) {
  std::string all = "WEBVTT\n\n";
  for (const Segment& segment : transcript.segments) {
    if (segment.text.empty()) continue;
    all += cue_of(segment, '.',
                  replace_all(replace_all(replace_all(segment.text, "&", "&amp;"), "<", "&lt;"),
                              ">", "&gt;"));
  }
  return all;
}

}  // namespace ingot
