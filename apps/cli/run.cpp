#include "command.h"
#include "core/stopwatch.h"
#include "generation.h"
#include "output.h"
#include "sense_flags.h"

namespace ingot::cli {
namespace {

Json to_json(const ScoredToken& token) {
  return {{"id", token.id}, {"logprob", token.log_probability}};
}

Json to_json(const std::vector<TokenScore>& scores) {
  Json list = Json::array();
  for (const auto& [chosen, likeliest] : scores) {
    list.push_back(to_json(chosen));
    Json& top = list.back()["top"] = Json::array();
    for (const ScoredToken& token : likeliest) top.push_back(to_json(token));
  }
  return list;
}

class Run final : public Command {
 public:
  Flags flags() override {
    return Flags{model_flag(model_name_),
                 text_flag("-p,--prompt", "TEXT", prompt_, "The text to continue (default: none)"),
                 only_once(text_flag("-f,--file", "FILE", path_,
                                     "Take the text from a file, or from stdin for -")),
                 count_flag("--logprobs", likeliest_count_, 0,
                            "With --json, score each token and this many alternatives")} +
           media_.flags() + generation_.flags() + engine_flags_.flags();
  }

  int run(const CommonOptions& given) override {
    if (prompt_ && path_) throw UsageError("--prompt and --file exclude each other");
    const std::string prompt = path_ ? read_prompt(*path_) : prompt_.value_or("");
    media_.decode();
    const auto [source, common] = given.with_model(model_name_);
    const Model model = engine_flags_.load(common, source);
    const Tokenizer tokenizer = common.load_tokenizer(source);
    engine_flags_.check_draft(tokenizer);
    GenerateOptions options = generation_.options_for(model.config());
    options.percepts = media_.perceive(source, tokenizer, model);
    const std::vector<int32_t> ids =
        encode_prompt(model.config(), tokenizer, with_percepts(prompt, options.percepts));
    options.log_probabilities = likeliest_count_;
    if (!common.json) options.on_text = print_text;
    if (engine_options_.context == 0) {
      engine_options_.context =
          std::min(std::ssize(ids) + options.max_tokens, model.config().context);
    }

    const Stopwatch stopwatch;
    Engine engine(model, tokenizer, engine_options_);
    const Generation result = engine.generate(ids, options);
    if (common.json) {
      Json report = {{"text", result.text},
                     {"ids", result.ids},
                     {"stop_reason", name_of(result.stop_reason)},
                     {"seed", options.sampling.seed},
                     {"seconds", stopwatch.seconds()}};
      if (const EngineStatus status = engine.status(); engine.options().speculate > 0)
        report["guesses"] = {{"made", status.guesses}, {"right", status.right_guesses}};
      if (likeliest_count_) report["logprobs"] = to_json(result.scores);
      print_json(report);
    } else if (!result.text.ends_with('\n')) {
      print_text("\n");
    }
    return 0;
  }

 private:
  std::string model_name_;
  std::optional<std::string> prompt_;
  std::optional<std::string> path_;
  std::optional<int64_t> likeliest_count_;
  MediaFlags media_;
  GenerationFlags generation_{GenerateOptions().max_tokens};
  EngineOptions engine_options_;
  EngineFlags engine_flags_{engine_options_};
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace ingot::cli
