#include <algorithm>
#include <deque>

#include "core/error.h"
#include "core/view.h"
#include "ingot/autograd.h"
#include "ingot/math.h"
#include "ingot/speech.h"
#include "model/config_file.h"
#include "ops/shared/simd.h"
#include "speech/token_rules.h"
#include "speech/whisper.h"
#include "text/words.h"

namespace ingot {
namespace {

constexpr float faintest_sample = 1e-4F;  // -80 dB

/// Of a recording's samples.
struct Window {
  Range samples;
  int64_t skipped_frames = 0;  ///< They have been written down.
};

/// Each but the last ends in the quietest fifth of a second within its last third.
std::deque<Window> windows_of(std::span<const float> samples, int64_t length) {
  constexpr int64_t half_pause = Sound::sample_rate / 10;
  std::deque<Window> windows;
  int64_t begin = 0;
  while (std::ssize(samples) - begin > length) {
    std::pair<float, int64_t> quietest{INFINITY, begin + length};
    for (int64_t cut = begin + length - half_pause; cut >= begin + 2 * length / 3 + half_pause;
         cut -= Whisper::hop_length) {
      const float* pause = &samples[cut - half_pause];
      if (const float energy = simd::dot(pause, pause, 2 * half_pause); energy < quietest.first)
        quietest = {energy, cut};
    }
    windows.push_back({{std::exchange(begin, quietest.second), quietest.second}});
  }
  windows.push_back({{begin, std::ssize(samples)}});
  // Whisper makes up words for silence.
  std::erase_if(windows, [&](const Window& window) {
    return std::ranges::all_of(samples.subspan(window.samples.begin, window.samples.size()),
                               [](float sample) { return std::abs(sample) < faintest_sample; });
  });
  return windows;
}

double seconds_at(int64_t sample) { return static_cast<double>(sample) / Sound::sample_rate; }

}  // namespace

struct Transcriber::State {
  State(const ModelSource& source, TowerFiles files)
      : tokenizer(Tokenizer::load(source)),
        model(files),
        rules(JsonValue::read(source.require("generation_config.json")), model.vocabulary_size(),
              model.device()) {}

  /// Half of the context is left for the text.
  std::vector<int32_t> opening(const TranscribeOptions& options) const {
    const std::string_view prompt = trim(options.prompt);
    const std::string text = prompt.empty() ? "" : tokenizer.escape(" " + std::string(prompt));
    const std::array<std::string_view, 1> pieces{text};
    std::vector<int32_t> ids =
        tokenizer.encode_pieces(pieces, {.add_special_tokens = false}, true)[0];
    std::erase_if(ids, [&](int32_t id) { return id >= rules.end(); });
    return rules.opening(options, std::span(ids).last(std::min<size_t>(
                                      ids.size(), std::max<int64_t>(model.context() / 2 - 1, 0))));
  }

  Tensor listen(const Sound& sound, std::span<const Window> windows) const {
    std::vector<Tensor> all;
    for (const auto& [samples, skipped_frames] : windows) {
      const Tensor own =
          model.features_of(std::span(sound.samples).subspan(samples.begin, samples.size()));
      all.push_back(pad(slice(own, 0, skipped_frames, own.size(0)), 0, 0, skipped_frames));
    }
    return model.listen(stack(all, 0));
  }

  /// The ids of each window, without the end token.
  std::vector<std::vector<int32_t>> write(Whisper::Decoding& decoding, size_t count,
                                          const TranscribeOptions& options, double share) const {
    const std::vector<int32_t> start = opening(options);
    std::vector<int32_t> ids;
    for (size_t i = 0; i < count; ++i) ids.insert(ids.end(), start.begin(), start.end());
    std::vector<std::vector<int32_t>> written(count);
    for (size_t length = 0; std::cmp_less(start.size() + length, model.context()); ++length) {
      if (options.on_progress) options.on_progress(share);
      ids = rules.choose(decoding.append(ids), written, options.has_timestamps);
      for (size_t i = 0; i < count; ++i) {
        if (ids[i] != rules.end()) written[i].push_back(ids[i]);
      }
      if (std::ranges::count(ids, rules.end()) == std::ssize(ids)) break;
    }
    return written;
  }

  Tokenizer tokenizer;
  Whisper model;
  TokenRules rules;
};

bool Transcriber::suits(const ModelSource& source) {
  const std::optional<Path> path = source.find("config.json");
  const JsonValue type = path ? read_with_infinities(*path)["model_type"] : JsonValue();
  return type.is_text() && type.text() == "whisper";
}

Transcriber::Transcriber(const ModelSource& source, const Device& device, DType dtype) {
  if (!source.is_gguf()) source.require("config.json");
  if (!suits(source)) fail("{} is not a folder with a Whisper model", source.name());
  if (!is_floating(dtype) || !device.info().supports(dtype))
    fail("{} cannot compute in {}. Use --dtype f32.", device.name(), to_string(dtype));
  state_ = std::make_shared<State>(source, TowerFiles(source, device, dtype));
}

const Tokenizer& Transcriber::tokenizer() const { return state_->tokenizer; }

void Transcriber::check(const TranscribeOptions& given) const {
  TranscribeOptions options = given;
  if (options.language.empty()) options.language = "en";
  if (options.batch < 0) fail("a batch cannot have {} windows", options.batch);
  state_->opening(options);
}

Transcript Transcriber::operator()(const Sound& sound, const TranscribeOptions& given) const {
  check(given);
  const NoGrad no_grad;
  const auto& [tokenizer, model, rules] = *state_;
  TranscribeOptions options = given;
  if (options.language.empty() && !rules.is_multilingual()) options.language = "en";
  const DeviceInfo& device = model.device().info();
  if (options.batch == 0)
    options.batch = device.cuda_capability > 0 && device.memory_bytes >= size_t{16} << 30 ? 32 : 4;

  Transcript transcript{.seconds = sound.seconds()};
  std::deque<Window> waiting = windows_of(sound.samples, model.frame_count() * Whisper::hop_length);
  for (const auto total = static_cast<double>(waiting.size()); !waiting.empty();) {
    const double share = 1 - static_cast<double>(waiting.size()) / total;
    const std::vector<Window> batch(waiting.begin(),
                                    waiting.begin() + std::min(options.batch, std::ssize(waiting)));
    waiting.erase(waiting.begin(), waiting.begin() + std::ssize(batch));
    Whisper::Decoding decoding(model, state_->listen(sound, batch));
    if (options.language.empty()) {
      options.language = rules.detect_language(
          decoding.append(std::vector(batch.size(), rules.start())).to_floats());
      decoding.restart();
    }
    for (size_t i = 0;
         const std::vector<int32_t>& ids : state_->write(decoding, batch.size(), options, share)) {
      const auto& [samples, skipped_frames] = batch[i++];
      const double start = seconds_at(samples.begin + skipped_frames * Whisper::hop_length);
      const double reached =
          rules.add_segments(ids, start, seconds_at(samples.end), transcript.segments);
      if (reached < seconds_at(samples.end))
        waiting.push_back(
            {samples,
             skipped_frames + std::llround((reached - start) / seconds_at(Whisper::hop_length))});
    }
  }

  std::ranges::stable_sort(transcript.segments, {}, &Segment::start);
  std::vector<int32_t> ids;
  for (Segment& segment : transcript.segments) {
    segment.text = trim(tokenizer.decode(segment.ids));
    ids.insert(ids.end(), segment.ids.begin(), segment.ids.end());
  }
  transcript.text = trim(tokenizer.decode(ids));
  transcript.language = options.language;
  return transcript;
}

}  // namespace ingot
