#include "preview.h"

#include <fmt/format.h>

#include "ingot/ops.h"
#include "output.h"

namespace ingot::cli {
namespace {

// Even, so that a pair stays whole.
constexpr size_t shown_count = 4;

struct Shown {
  std::string title;
  Example example;
};

/// An example's last token is only a target, and padding has none at all.
std::vector<Shown> examples_in(const Batch& batch, int64_t context) {
  std::vector<Shown> all;
  for (size_t first = 0, end = 1; first < batch.inputs.size(); first = end++) {
    while (end % context != 0 && (batch.positions.empty() || batch.positions[end] != 0)) ++end;
    if (batch.targets[end - 1] == ignored_target) continue;
    Example example{{&batch.inputs[first], &batch.inputs[end - 1] + 1}, {false}};
    example.ids.push_back(batch.targets[end - 1]);
    for (size_t i = first; i < end; ++i)
      example.is_scored.push_back(batch.targets[i] != ignored_target);
    all.push_back({batch.weights.empty()      ? "example"
                   : batch.weights[first] > 0 ? "chosen"
                                              : "rejected",
                   example});
  }
  return all;
}

std::vector<Shown> first_examples(const OpenedData& opened, const StepOptions& step) {
  std::vector<Shown> all;
  if (opened.data) {
    const int64_t rows =
        opened.example_counts ? std::min<int64_t>(opened.example_counts->rows, shown_count) : 1;
    all = examples_in(opened.data->batch(step.seed, 0, rows, opened.context), opened.context);
  }
  for (const Prompt& it : opened.prompts.training) {
    if (all.size() == shown_count) break;
    all.push_back({it.answer ? fmt::format("prompt, whose answer is {:?}", *it.answer) : "prompt",
                   {it.ids, std::vector(it.ids.size(), false)}});
  }
  all.resize(std::min(all.size(), shown_count));
  return all;
}

std::string marked(const Example& example, const Tokenizer& tokenizer) {
  std::string text;
  bool is_open = false;
  for (size_t i = 0; i < example.ids.size(); ++i) {
    if (is_open != example.is_scored[i]) text += is_open ? "⟧" : "⟦";
    is_open = example.is_scored[i];
    text += tokenizer.token_bytes(example.ids[i]);
  }
  return text + (is_open ? "⟧" : "");
}

}  // namespace

void preview(const OpenedData& opened, const StepOptions& step, bool as_json) {
  Json examples = Json::array();
  if (!as_json) print_note("What is learnt stands between ⟦ and ⟧.\n");
  for (const auto& [title, example] : first_examples(opened, step)) {
    const std::string text = marked(example, opened.tokenizer);
    examples.push_back(
        {{"kind", title}, {"text", text}, {"ids", example.ids}, {"learnt", example.is_scored}});
    if (!as_json)
      print_text(fmt::format("--- {}, {} tokens\n{}\n", title, example.ids.size(), text));
  }
  if (as_json) print_json({{"context", opened.context}, {"examples", examples}});
}

}  // namespace ingot::cli
