#include <fmt/ranges.h>

#include "command.h"
#include "core/error.h"
#include "formats/text_file.h"
#include "ingot/tokenizer.h"
#include "output.h"
#include "text/utf8.h"

namespace ingot::cli {
namespace {

class Tokenize final : public Command {
 public:
  Flags flags() override {
    return {model_flag(model_name_), text_flag("-p,--prompt", "TEXT", text_, "The text"),
            text_flag("--file", "FILE", path_, "A file that holds the text"),
            switch_flag("--no-special-tokens", is_bare_,
                        "Leave out the tokens put around every text, such as BOS")};
  }

  int run(const CommonOptions& common) override {
    if (text_.has_value() == path_.has_value()) throw UsageError("give either --prompt or --file");
    if (path_) {
      // Its very bytes, with whatever mark and line ends they have.
      text_ = read_file(*path_);
      if (is_utf16(*text_)) fail("{} is UTF-16. Save it as UTF-8.", *path_);
      require_utf8(*text_, *path_);
    }
    const std::vector<int32_t> ids =
        Tokenizer::load(open_source(model_name_)).encode(*text_, {.add_special_tokens = !is_bare_});
    common.json ? print_json({{"ids", ids}}) : print_text(fmt::format("{}\n", fmt::join(ids, ",")));
    return 0;
  }

 private:
  std::string model_name_;
  std::optional<std::string> text_;
  std::optional<std::string> path_;
  bool is_bare_ = false;
};

}  // namespace

std::unique_ptr<Command> tokenize_command() { return std::make_unique<Tokenize>(); }

}  // namespace ingot::cli
