#include "command.h"
#include "core/stopwatch.h"
#include "ingot/speech.h"
#include "output.h"
#include "progress.h"
#include "server/speech.h"

namespace ingot::cli {
namespace {

enum class Format : uint8_t { text, srt, vtt };

class Transcribe final : public Command {
 public:
  Flags flags() override {
    return {
        model_flag(model_name_),
        required(text_flag("FILE", "FILE", path_, "A WAV, FLAC, MP3 or Ogg recording")),
        choice_flag<Format>("--format", format_,
                            {{"text", Format::text}, {"srt", Format::srt}, {"vtt", Format::vtt}},
                            "Plain text (the default), or subtitles"),
        switch_flag("--timestamps", options_.has_timestamps,
                    "With --json, time each phrase, as subtitles do"),
        text_flag("--language", "CODE", options_.language, "Such as en or de (default: detected)"),
        switch_flag("--translate", options_.translates, "Write English, whatever is spoken"),
        text_flag("-p,--prompt", "TEXT", options_.prompt,
                  "Earlier words, which guide spelling and style"),
        count_flag("--batch", options_.batch, 1,
                   "Windows of 30 seconds that are decoded together")};
  }

  int run(const CommonOptions& common) override {
    if (common.json && format_ != Format::text)
      throw UsageError("--json and --format exclude each other");
    if (common.fp8_weights || !common.adapter_name.empty())
      throw UsageError("transcribe takes no --quantize or --adapter");
    const Sound sound = Sound::read(path_);
    const Device device = common.open_device();
    const Transcriber transcriber(open_source(model_name_), device, common.dtype_for(device));
    options_.has_timestamps |= format_ != Format::text;
    const Stopwatch stopwatch;
    const Transcript transcript = [&] {
      ProgressLine line;
      options_.on_progress = [&](double share) {
        line.show(share, "transcribing " + format_duration(sound.seconds()));
      };
      return transcriber(sound, options_);
    }();
    if (common.json) {
      Json json = server::to_json(transcript);
      json["seconds"] = stopwatch.seconds();
      print_json(json);
    } else {
      print_text(format_ == Format::srt   ? to_srt(transcript)
                 : format_ == Format::vtt ? to_vtt(transcript)
                                          : transcript.text + "\n");
    }
    return 0;
  }

 private:
  std::string model_name_;
  std::string path_;
  Format format_ = Format::text;
  TranscribeOptions options_;
};

}  // namespace

std::unique_ptr<Command> transcribe_command() { return std::make_unique<Transcribe>(); }

}  // namespace ingot::cli
