#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>

#include "formats/file.h"
#include "ingot/media.h"
#include "media/codec.h"

namespace ingot {
namespace {

constexpr int64_t piece_samples = 1 << 16;
constexpr int least_rate = 1000;
constexpr int most_rate = 768000;

struct Codec {
  SharedLibrary library = open_codec(os::Library::sndfile, "libsndfile");
  INGOT_IMPORT(library, sf_open_virtual);
  INGOT_IMPORT(library, sf_readf_float);
  INGOT_IMPORT(library, sf_error);
  INGOT_IMPORT(library, sf_strerror);
  INGOT_IMPORT(library, sf_close);
};

/// Bytes that libsndfile reads as a file.
struct Cursor {
  static Cursor& of(void* self) { return *static_cast<Cursor*>(self); }

  std::string_view bytes;
  sf_count_t place = 0;
  SF_VIRTUAL_IO calls{
      .get_filelen = [](void* self) -> sf_count_t { return std::ssize(of(self).bytes); },
      .seek =
          [](sf_count_t offset, int whence, void* self) {
            Cursor& it = of(self);
            const sf_count_t size = std::ssize(it.bytes);
            const sf_count_t start = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? it.place : size;
            return it.place = start + std::clamp(offset, -start, size - start);
          },
      .read =
          [](void* destination, sf_count_t count, void* self) {
            Cursor& it = of(self);
            const auto done = static_cast<sf_count_t>(
                it.bytes.copy(static_cast<char*>(destination), count, it.place));
            it.place += done;
            return done;
          },
      .tell = [](void* self) { return of(self).place; }};
};

/// Appends samples at a sound's own rate.
class Resampler {
 public:
  explicit Resampler(int rate) : rate_(rate) {
    if (rate == Sound::sample_rate) return;
    static const Soxr soxr;
    soxr_error_t error = nullptr;
    state_ = {soxr.soxr_create(rate, Sound::sample_rate, 1, &error, nullptr, nullptr, nullptr),
              soxr.soxr_delete};
    if (error != nullptr) fail("soxr cannot resample from {} Hz: {}", rate, error);
    process_ = soxr.soxr_process;
  }

  /// No samples stand for the end.
  void append(std::span<const float> piece, std::vector<float>& samples) const {
    if (!state_) {
      samples.insert(samples.end(), piece.begin(), piece.end());
      return;
    }
    const size_t size = samples.size();
    const size_t room = (piece.size() + piece_samples) * Sound::sample_rate / rate_ + piece_samples;
    samples.resize(size + room);
    size_t count = 0;
    process_(state_.get(), piece.empty() ? nullptr : piece.data(), piece.size(), nullptr,
             &samples[size], room, &count);
    samples.resize(size + count);
  }

 private:
  struct Soxr {
    SharedLibrary library = open_codec(os::Library::soxr, "soxr");
    INGOT_IMPORT(library, soxr_create);
    INGOT_IMPORT(library, soxr_process);
    INGOT_IMPORT(library, soxr_delete);
  };

  int rate_;
  std::shared_ptr<soxr> state_;
  decltype(&soxr_process) process_ = nullptr;
};

SNDFILE* open_sound(const Codec& codec, Cursor& cursor, SF_INFO& info, const std::string& name) {
  // The library keeps the reason for a failure to open in a global.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  SNDFILE* file = codec.sf_open_virtual(&cursor.calls, SFM_READ, &info, &cursor);
  if (file == nullptr)
    fail("{} is not a whole WAV, FLAC, MP3 or Ogg file: {}", name, codec.sf_strerror(nullptr));
  return file;
}

}  // namespace

Sound Sound::decode(std::string_view bytes, const std::string& name, int64_t most_seconds) {
  if (bytes.empty()) fail("{} is empty", name);
  static const Codec codec;
  Cursor cursor{bytes};
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file(open_sound(codec, cursor, info, name),
                                                         codec.sf_close);
  if (info.samplerate < least_rate || info.samplerate > most_rate)
    fail("{} has a sample rate of {} Hz, and not one from {} to {}", name, info.samplerate,
         least_rate, most_rate);
  const auto check_length = [&](int64_t frames) {
    if (frames > most_seconds * info.samplerate)
      fail("{} is over {} seconds long, which is the limit", name, most_seconds);
  };
  const bool has_length = info.frames != SF_COUNT_MAX;
  if (has_length) check_length(info.frames);

  const Resampler resampler(info.samplerate);
  std::vector<float> piece(piece_samples);
  Sound sound;
  int64_t total = 0;
  for (int64_t count = 1; count > 0; check_length(total += count)) {
    count = codec.sf_readf_float(file.get(), piece.data(), piece_samples / info.channels);
    if (codec.sf_error(file.get()) != SF_ERR_NO_ERROR)
      fail("{} is damaged: {}", name, codec.sf_strerror(file.get()));
    for (int64_t i = 0; i < count; ++i) {
      const float* frame = &piece[i * info.channels];
      piece[i] =
          std::accumulate(frame, frame + info.channels, 0.0F) / static_cast<float>(info.channels);
      if (!std::isfinite(piece[i])) fail("{} has a sample that is not a finite number", name);
    }
    resampler.append(std::span(piece).first(count), sound.samples);
  }
  // Only FLAC's header is exact.
  if (has_length && total < info.frames && (info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC)
    fail("{} is cut short: it has {} of its {} samples", name, total, info.frames);
  if (sound.samples.empty()) fail("{} has no samples", name);
  return sound;
}

Sound Sound::read(const Path& path, int64_t most_seconds) {
  return decode(text_of(MappedFile(path).bytes()), path.string(), most_seconds);
}

}  // namespace ingot
