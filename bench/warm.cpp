// Usage: bench_warm MODEL FILE
// Embeds each line of a file, or with Whisper transcribes it, in bf16 on the best device. It does
// so several times, and prints the seconds of each.

#include <fmt/format.h>

#include <fstream>

#include "core/stopwatch.h"
#include "embed/encode_all.h"
#include "ingot/speech.h"

namespace {

using namespace ingot;

void repeat(const std::function<void()>& work) {
  for (int i = 0; i < 4; ++i) {
    const Stopwatch stopwatch;
    work();
    fmt::println("{}", stopwatch.seconds());
  }
}

void transcribe(const ModelSource& source, const char* path) {
  const Transcriber transcriber(source, Device::best(), DType::bf16);
  const Sound sound = Sound::read(path);
  repeat([&] { transcriber(sound, {.language = "en"}); });
}

void embed_lines(const ModelSource& source, const char* path) {
  std::vector<std::string> texts;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) texts.push_back(line);
  const Tokenizer tokenizer = Tokenizer::load(source);
  const Model model =
      load_model(source, Device::best(), {.dtype = DType::bf16, .trainable = false});
  const Embedder embedder(model, EmbeddingRules::read(source, model.config()));
  repeat([&] {
    embedder(encode_all(
        texts, [&](const std::string& text) { return embedder.rules().encode(tokenizer, text); }));
  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: bench_warm MODEL FILE");
  const ModelSource source(argv[1]);
  (Transcriber::suits(source) ? transcribe : embed_lines)(source, argv[2]);
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
