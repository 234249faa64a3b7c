// The only file that includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "command.h"
#include "core/terminal.h"
#include "os/console.h"

namespace ingot::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

void note_repeat(const Flag& flag) {
  const std::string name = flag.name.substr(flag.name.rfind(',') + 1);
  if (flag.repeats == Repeats::refused) throw UsageError(name + " may be given only once");
  if (flag.repeats == Repeats::last) warn("{} is given more than once, and the last counts", name);
}

/// The flags of one level of the command line, with what was given for each.
class FlagSet {
 public:
  FlagSet(CLI::App& app, const Flags& flags) {
    for (const Flag& flag : flags) {
      CLI::Option* option = flag.value_name.empty()
                                ? app.add_flag(flag.name)->disable_flag_override()
                                : app.add_option(flag.name);
      option->description(flag.help)->required(flag.is_required)->take_all();
      option->option_text(flag.name == flag.value_name ? " " : flag.value_name + " ");
      entries_.emplace_back(flag, option);
    }
  }

  /// `given` has the last value of each flag so far.
  void apply(std::map<std::string, std::string>& given) const {
    for (const auto& [flag, option] : entries_) {
      for (const std::string& value : option->results()) {
        const auto [earlier, is_first] = given.try_emplace(flag.name, value);
        if (!is_first && std::exchange(earlier->second, value) != value) note_repeat(flag);
        flag.apply(value);
      }
    }
  }

 private:
  std::vector<std::pair<Flag, const CLI::Option*>> entries_;
};

struct Subcommand {
  const CLI::App* app;
  std::unique_ptr<Command> command;
  FlagSet flags;
};

/// CLI11 takes a value in doubled brackets as an escaped one, so such a value is escaped for it.
std::string escape_brackets(const std::string& argument) {
  const size_t start = argument.starts_with("--") ? argument.find('=') + 1 : 0;
  const std::string value = argument.substr(start);
  if (!value.starts_with("[[") || !value.ends_with("]]")) return argument;
  std::string escaped = argument.substr(0, start);
  for (const char character : value) escaped.append(2, character);
  return escaped;
}

int run_program(int argument_count, char** arguments) {
  CLI::App app("Trains and runs transformer language models on any GPU.", "ingot");
  arguments = app.ensure_utf8(arguments);
  app.set_version_flag("--version", "ingot " INGOT_VERSION);
  app.require_subcommand(0, 1);
  CommonOptions common;
  const FlagSet leading_flags(app, common.flags());

  std::vector<Subcommand> subcommands;
  const auto add = [&](CLI::App& parent, const char* name, std::unique_ptr<Command> command,
                       const char* summary) {
    CLI::App* child = parent.add_subcommand(name, summary);
    FlagSet flags(*child, command->flags() + common.flags());
    subcommands.push_back({child, std::move(command), std::move(flags)});
  };
  add(app, "devices", devices_command(), "List devices, and why any is unavailable");
  add(app, "models", models_command(), "List the downloaded models, with their sizes");
  add(app, "prepare", prepare_command(), "Tokenize texts of any size into shards to train on");
  add(app, "train", train_command(), "Train or fine-tune a model");
  add(app, "run", run_command(), "Continue a prompt");
  add(app, "chat", chat_command(), "Hold a conversation, through the model's own template");
  add(app, "serve", serve_command(), "Serve a model to OpenAI's and Anthropic's clients");
  add(app, "eval", eval_command(), "Measure loss and perplexity on a text or on examples");
  add(app, "logits", logits_command(), "Write the logits of every position to a .npy file");
  add(app, "embed", embed_command(), "Turn texts into vectors, or score them for a query");
  add(app, "transcribe", transcribe_command(), "Write down what a recording says");
  add(app, "tokenize", tokenize_command(), "Print the token ids of a text");
  add(app, "inspect", inspect_command(), "Show a model's config, tensors and memory");
  add(app, "convert", convert_command(), "Write a model as a GGUF or a Hugging Face folder");
  CLI::App& bench = *app.add_subcommand("bench", "Measure speed")->require_subcommand(1);
  add(bench, "train", bench_train_command(), "Time training steps on random tokens");
  add(bench, "decode", bench_decode_command(), "Time prefill and decoding");
  add(bench, "serve", bench_serve_command(), "Time many requests, and their waits for tokens");
  add(bench, "restart", bench_restart_command(), "Time a long prompt with a prefix cache on disk");
  add(bench, "rows", bench_rows_command(), "Time softmax, cross-entropy and the norms");
  add(bench, "matmul", bench_matmul_command(), "Time the matrix products of GPT-2");

  try {
    std::vector<std::string> last_first;
    for (int i = argument_count - 1; i > 0; --i)
      last_first.push_back(escape_brackets(arguments[i]));
    app.parse(last_first);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw UsageError(error.what());
  }
  for (const Subcommand& subcommand : subcommands) {
    if (!subcommand.app->parsed()) continue;
    std::map<std::string, std::string> given;
    leading_flags.apply(given);
    subcommand.flags.apply(given);
    common.prepare_for(subcommand.app->get_name());
    if (common.follows()) {
      common.follow();
      return 0;
    }
    const int status = subcommand.command->run(common);
    common.report_profile();
    return status;
  }
  std::cerr << app.help();
  return usage_status;
}

}  // namespace
}  // namespace ingot::cli

int main(int argument_count, char** arguments) {
  using namespace ingot::cli;
  ingot::os::start_program();
  try {
    return run_program(argument_count, arguments);
  } catch (const UsageError& error) {
    ingot::print_note(fmt::format("ingot: {}\nRun with --help for the options.\n", error.what()));
    return usage_status;
  } catch (const std::bad_alloc&) {
    std::cerr << "ingot: the host is out of memory\n";
  } catch (const std::exception& error) {
    ingot::print_note(fmt::format("ingot: {}\n", error.what()));
  }
  return failure_status;
}
