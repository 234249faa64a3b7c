#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "command.h"
#include "core/error.h"
#include "formats/npy.h"
#include "ingot/sequence.h"
#include "ingot/tokenizer.h"
#include "model/insets.h"
#include "output.h"
#include "sense_flags.h"

namespace ingot::cli {
namespace {

std::vector<int32_t> parse_ids(const std::string& text) {
  std::vector<int32_t> ids;
  for (const std::string& field : split_at_commas(text)) {
    ids.push_back(static_cast<int32_t>(parse_count("each of --ids", field, 0)));
  }
  return ids;
}

std::vector<float> logits_one_by_one(const Model& model, std::span<const int32_t> ids) {
  Sequence sequence(model, std::ssize(ids));
  std::vector<float> logits;
  for (const int32_t& id : ids) std::ranges::copy(sequence.append({&id, 1}), back_inserter(logits));
  return logits;
}

std::vector<float> logits_at_once(const Model& model, std::span<const int32_t> ids,
                                  const std::vector<Percept>& percepts) {
  const Shape shape{1, std::ssize(ids)};
  Insets insets(ids, percepts);
  insets.hold_from(0);
  const TokenTraits traits =
      make_traits(model, shape, model.dtype(), insets.depth_within(0, shape[1]));
  write_traits(model, std::array{Stretch{.insets = &insets, .length = shape[1]}}, traits);
  return model(Tensor::from_ids(model.device(), shape, ids), {.traits = traits}).to_floats();
}

class Logits final : public Command {
 public:
  Flags flags() override {
    return Flags{model_flag(model_name_),
                 text_flag("-p,--prompt", "TEXT", prompt_, "The input as text"),
                 {"--ids", "1,2,3", "The input as token ids; needs no tokenizer",
                  [this](const std::string& text) { ids_ = parse_ids(text); }},
                 switch_flag("--cached", is_cached_, "Read token by token, as generation does"),
                 required(text_flag("--out", "FILE", path_, "Gets f32 [positions, vocabulary]"))} +
           media_.flags();
  }

  int run(const CommonOptions& given) override {
    if (prompt_.has_value() == !ids_.empty()) throw UsageError("give either --prompt or --ids");
    require_replaceable(path_, "\x93NUMPY", "a .npy file");
    if (!media_.empty() && (is_cached_ || !prompt_))
      throw UsageError("--image and --audio need --prompt, and exclude --cached");
    media_.decode();
    const auto [source, common] = given.with_model(model_name_);
    const Model model = common.load_placed(source, common.open_devices());
    std::vector<Percept> percepts;
    if (prompt_) {
      const Tokenizer tokenizer = common.load_tokenizer(source);
      percepts = media_.perceive(source, tokenizer, model);
      ids_ = tokenizer.encode(with_percepts(*prompt_, percepts));
    }
    if (ids_.empty()) fail("the prompt has no tokens");
    model.check_ids(ids_);

    const Shape shape{std::ssize(ids_), model.config().vocabulary_size};
    const std::vector<float> logits =
        is_cached_ ? logits_one_by_one(model, ids_) : logits_at_once(model, ids_, percepts);
    if (!std::ranges::all_of(logits, [](float it) { return std::isfinite(it); })) {
      warn("some logits are not finite. Try --dtype f32, or check the model's weights.");
    }
    write_npy(path_, shape, logits);
    if (common.json) {
      print_json({{"out", path_}, {"shape", shape}, {"ids", ids_}});
    } else {
      print_note(fmt::format("Wrote {} to {}\n", to_string(shape), path_));
    }
    return 0;
  }

 private:
  std::string model_name_;
  std::optional<std::string> prompt_;
  std::vector<int32_t> ids_;
  MediaFlags media_;
  bool is_cached_ = false;
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> logits_command() { return std::make_unique<Logits>(); }

}  // namespace ingot::cli
