#include "ingot/prepare.h"

#include <fmt/format.h>

#include "command.h"
#include "core/error.h"
#include "generation.h"
#include "output.h"
#include "progress.h"
#include "recipe.h"

namespace ingot::cli {
namespace {

class Prepare final : public Command {
 public:
  Flags flags() override {
    return {
        data_flag(sources_, "A text, examples, or a folder of them; may be repeated"),
        required(text_flag("--out", "DIR", folder_, "Gets the shards and the tokenizer")),
        text_flag("--tokenizer", "MODEL", tokenizer_name_,
                  "Use this model's tokenizer (default: one token for each character)"),
        vocabulary_flag(options_.vocabulary_size),
        text_flag("--separator", "TOKEN", options_.separator, "Put this token after each file"),
        count_flag("--val-tokens", options_.validation_tokens, 2,
                   "Tokens to hold out at the end (default: a tenth, up to 4,194,304)"),
        count_flag("--shard-tokens", options_.shard_tokens, 1 << 10, "Tokens in a shard"),
        columns_flag(options_.columns),
        parse_special_flag(options_.parse_special),
        switch_flag("--overwrite", options_.overwrite, "Replace the data in DIR"),
    };
  }

  int run(const CommonOptions& common) override {
    if (!tokenizer_name_.empty()) {
      if (options_.vocabulary_size > 0) {
        throw UsageError("--tokenizer and --vocabulary exclude each other");
      }
      const ModelSource source = open_source(tokenizer_name_);
      options_.tokenizer = Tokenizer::load(source);
      options_.chat_template = ChatTemplate::find(source, common.adapter());
    }
    options_.threads = common.device_options.threads;

    const Stopwatch stopwatch;
    const PrepareResult result = prepare_with_progress();
    common.json ? print_json(to_json(result, stopwatch.seconds()))
                : print_text(summarize(result, stopwatch.seconds()));
    return 0;
  }

 private:
  PrepareResult prepare_with_progress() const {
    ProgressLine line;
    PrepareOptions options = options_;
    options.on_progress = [&](int64_t done_bytes, int64_t total_bytes) {
      line.show(static_cast<double>(done_bytes) / static_cast<double>(total_bytes),
                fmt::format("{} of {}", format_bytes(done_bytes), format_bytes(total_bytes)));
    };
    return prepare(sources_, folder_, options);
  }

  Json to_json(const PrepareResult& result, double seconds) const {
    return {{"files", result.file_count},   {"bytes", result.text_bytes},
            {"tokens", result.token_count}, {"validation_tokens", result.validation_tokens},
            {"shards", result.shard_count}, {"vocabulary_size", result.vocabulary_size},
            {"seconds", seconds},           {"out", folder_}};
  }

  std::string summarize(const PrepareResult& result, double seconds) const {
    return fmt::format(
        "Tokenized {} in {}, with a vocabulary of {}.\n"
        "{} holds {} tokens, of which the last {} validate.\n",
        format_bytes(result.text_bytes), format_duration(seconds), result.vocabulary_size, folder_,
        format_count(static_cast<double>(result.token_count)),
        format_count(static_cast<double>(result.validation_tokens)));
  }

  std::vector<std::filesystem::path> sources_;
  std::string folder_;
  std::string tokenizer_name_;
  PrepareOptions options_;
};

}  // namespace

std::unique_ptr<Command> prepare_command() { return std::make_unique<Prepare>(); }

}  // namespace ingot::cli
