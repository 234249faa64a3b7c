#include "ingot/embed.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "command.h"
#include "ingot/tokenizer.h"
#include "output.h"

namespace ingot::cli {
namespace {

class Embed final : public Command {
 public:
  Flags flags() override {
    return {model_flag(model_name_),
            required(text_flag("-p,--prompt", "TEXT", prompt_, "The text")),
            choice_flag<Pooling>(
                "--pooling", pooling_,
                {{"mean", Pooling::mean}, {"last", Pooling::last}, {"first", Pooling::first}},
                "Over all tokens, or one alone (default: the model's, else mean)"),
            switch_flag("--normalize", options_.normalize, "Scale to a length of 1")};
  }

  int run(const CommonOptions& given) override {
    const auto [source, common] = given.with_model(model_name_);
    options_.pooling = pooling_ ? *pooling_ : declared_pooling(source).value_or(Pooling::mean);
    const std::vector<int32_t> ids = common.load_tokenizer(source).encode(prompt_);
    const std::vector<float> values =
        embed(common.load_placed(source, common.open_devices()), ids, options_);
    common.json ? print_json({{"embedding", values}, {"tokens", ids.size()}})
                : print_text(fmt::format("{}\n", fmt::join(values, " ")));
    return 0;
  }

 private:
  std::string model_name_;
  std::string prompt_;
  std::optional<Pooling> pooling_;
  EmbedOptions options_;
};

}  // namespace

std::unique_ptr<Command> embed_command() { return std::make_unique<Embed>(); }

}  // namespace ingot::cli
