#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "formats/file.h"
#include "ingot/reinforce.h"
#include "os/program.h"
#include "text/words.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;
using Temporary = std::unique_ptr<FILE, int (*)(FILE*)>;

// For each attempt. A program that writes more is not writing scores.
constexpr size_t max_line_bytes = 4096;

Temporary temporary_with(std::string_view text) {
  Temporary file(std::tmpfile(), std::fclose);
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fseek(file.get(), 0, SEEK_SET) != 0) {
    fail("cannot write a temporary file: {}", std::strerror(errno));
  }
  return file;
}

/// Files rather than pipes, so that neither side can wait for the other.
std::string output_of(const Path& program, std::string_view input, size_t most_bytes) {
  const Temporary read = temporary_with(input);
  const Temporary written = temporary_with("");
  try {
    // It outlives a Ctrl-C, so that the step ends and the run is saved.
    const auto [status, signal] = os::run_program(program, read.get(), written.get());
    if (signal != 0) fail("{} was ended by signal {}", program.string(), signal);
    if (status != 0) fail("{} ended with status {}", program.string(), status);
  } catch (const std::system_error& error) {
    fail("cannot run {}: {}", program.string(), error.code().message());
  }
  std::string output(most_bytes, '\0');
  // The program has moved the file's position, which the stream does not know of.
  std::fflush(written.get());
  if (std::fseek(written.get(), 0, SEEK_SET) != 0) fail("cannot read a temporary file");
  output.resize(std::fread(output.data(), 1, output.size(), written.get()));
  return output;
}

std::vector<double> scores_in(std::string_view output, const Path& program) {
  std::vector<double> scores;
  for (output = trim(output); !output.empty();) {
    const std::string_view line = output.substr(0, output.find('\n'));
    output = trim(output.substr(line.size()));
    Json value = Json::parse(line.substr(0, max_line_bytes), nullptr, false);
    if (value.is_object()) value = value.value("reward", Json());
    if (!value.is_number())
      fail("line {} of what {} wrote is no number: {:.200?}", scores.size() + 1, program.string(),
           line);
    scores.push_back(value);
  }
  return scores;
}

}  // namespace

Reward program_reward(const Path& program) {
  if (!is_file(program)) fail("there is no program {}", program.string());
  if (!os::can_run(program)) fail("{0} cannot be run. Try chmod +x {0}.", program.string());
  return [path = std::filesystem::absolute(program)](std::span<const Attempt> attempts) {
    std::string input;
    for (const Attempt& it : attempts) {
      const Json line{{"record", it.prompt.record.empty() ? Json() : Json::parse(it.prompt.record)},
                      {"reply", it.reply},
                      {"is_cut", it.is_cut}};
      input += line.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
    }
    return scores_in(output_of(path, input, attempts.size() * max_line_bytes), path);
  };
}

}  // namespace ingot
