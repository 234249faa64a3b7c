#include "ingot/embed.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "command.h"
#include "core/error.h"
#include "core/stopwatch.h"
#include "embed/encode_all.h"
#include "formats/ascii.h"
#include "formats/json.h"
#include "formats/npy.h"
#include "generation.h"
#include "ingot/open_data.h"
#include "output.h"
#include "train/data/records.h"

namespace ingot::cli {
namespace {

/// Each line, or the `text` of each record. A row of the result then has the same number.
std::vector<std::string> read_texts(const std::string& path, const std::string& column) {
  std::vector<std::string> texts;
  if (path != "-" && names_examples(path)) {
    for_each_record(
        read_text(path), path, {{"text", column}},
        [&](std::string_view text, const std::string& place) {
          const JsonValue record = JsonValue::parse(text, place);
          const JsonValue value =
              record.is_text() ? record
                               : record[record[column].present() ? column : lower_case(column)];
          if (!value.is_text())
            fail("{} has no string as {:?}. Name the field with --column.", place, column);
          texts.push_back(value.text());
        });
    return texts;
  }
  const std::string all = read_prompt(path);
  for (size_t begin = 0, end = 0; begin < all.size(); begin = end + 1) {
    end = std::min(all.find('\n', begin), all.size());
    texts.push_back(all.substr(begin, end - begin));
  }
  return texts;
}

class Embed final : public Command {
 public:
  Flags flags() override {
    return {
        model_flag(model_name_),
        text_flag("-p,--prompt", "TEXT", prompt_, "The text"),
        only_once(text_flag("-f,--file", "FILE", path_,
                            "Or a text on each line, or in each record; - is stdin")),
        text_flag("--column", "NAME", column_, "The records' field with the text (default: text)"),
        text_flag("--out", "FILE", out_, "A .npy file, which gets f32 [texts, dimensions]"),
        text_flag("--query", "TEXT", query_, "With a cross-encoder, score each text for this"),
        text_flag("--prompt-name", "NAME", prompt_name_, "Of the model's prompts, such as query"),
        count_flag("--dimensions", dimensions_, 1, "Keep only the start of each vector"),
        choice_flag<Pooling>(
            "--pooling", pooling_,
            {{"mean", Pooling::mean}, {"last", Pooling::last}, {"first", Pooling::first}},
            "Over all tokens, or one alone (default: the model's, else mean)"),
        switch_flag("--normalize", normalizes_,
                    "Scale to a length of 1, as some models do anyway")};
  }

  int run(const CommonOptions& given) override {
    if (prompt_.has_value() == path_.has_value())
      throw UsageError("give either --prompt or --file");
    if (!out_.empty()) require_replaceable(out_, "\x93NUMPY", "a .npy file");
    const std::vector<std::string> texts =
        path_ ? read_texts(*path_, column_) : std::vector{*prompt_};
    if (texts.empty()) fail("{} has no texts", *path_);
    const auto [source, common] = given.with_model(model_name_);
    EmbeddingRules rules = EmbeddingRules::read(source, load_config(source), pooling_);
    if (rules.scores != query_.has_value())
      throw UsageError(rules.scores ? "this model scores pairs of texts, so it needs --query"
                                    : "--query needs a cross-encoder");
    if (rules.scores && (normalizes_ || pooling_ || !prompt_name_.empty()))
      throw UsageError("a cross-encoder takes no --normalize, --pooling or --prompt-name");
    rules.normalizes |= normalizes_;
    const Tokenizer tokenizer = common.load_tokenizer(source);
    const Embedder embedder(common.load_placed(source, common.open_devices()), rules);

    const Stopwatch stopwatch;
    const std::vector<Passage> passages = encode_all(texts, [&](const std::string& text) {
      return query_ ? rules.encode_pair(tokenizer, *query_, text)
                    : rules.encode(tokenizer, text, prompt_name_);
    });
    check(passages, embedder);
    const std::vector<float> values = embedder(passages, dimensions_);
    report(passages, values, stopwatch.seconds(), common.json);
    return 0;
  }

 private:
  void check(const std::vector<Passage>& passages, const Embedder& embedder) const {
    const int64_t context = embedder.model().config().context;
    for (size_t i = 0; path_ && i < passages.size(); ++i) {
      if (const auto count = std::ssize(passages[i].ids); count == 0 || count > context)
        fail("text {} of {} has {} tokens, and the model takes from 1 to {}", i + 1, *path_, count,
             context);
    }
    if (const auto count = std::ranges::count_if(passages, &Passage::is_cut); count > 0)
      warn("{} of {} texts have over {} tokens, and the model reads only their start", count,
           passages.size(), embedder.rules().max_tokens);
  }

  void report(const std::vector<Passage>& passages, std::span<const float> values, double seconds,
              bool as_json) const {
    const Shape shape{std::ssize(passages), std::ssize(values) / std::ssize(passages)};
    Json json = Json::object();
    if (!out_.empty()) {
      write_npy(out_, shape, values);
      if (!as_json) print_note(fmt::format("Wrote {} to {}\n", to_string(shape), out_));
      json = {{"out", out_}, {"shape", shape}, {"seconds", seconds}};
    }
    for (int64_t i = 0; out_.empty() && i < shape[0]; ++i) {
      const std::span row = values.subspan(i * shape[1], shape[1]);
      if (!as_json) print_text(fmt::format("{}\n", fmt::join(row, " ")));
      if (as_json) (path_ ? json["embeddings"].emplace_back() : json["embedding"]) = row;
    }
    size_t token_count = 0;
    for (const Passage& passage : passages) token_count += passage.ids.size();
    json["tokens"] = token_count;
    if (as_json) print_json(json);
  }

  std::string model_name_;
  std::optional<std::string> prompt_;
  std::optional<std::string> path_;
  std::optional<std::string> query_;
  std::string column_ = "text";
  std::string out_;
  std::string prompt_name_;
  int64_t dimensions_ = 0;
  std::optional<Pooling> pooling_;
  bool normalizes_ = false;
};

}  // namespace

std::unique_ptr<Command> embed_command() { return std::make_unique<Embed>(); }

}  // namespace ingot::cli
