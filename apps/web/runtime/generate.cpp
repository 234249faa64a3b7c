#include "ingot/generate.h"

#include "runtime/methods.h"

namespace ingot::web {

Value generate(const Subject& subject, const Call& call) {
  GenerateOptions options{.context_shift = true};
  call.read("maxTokens", options.max_tokens, 0);
  call.read("temperature", options.sampling.temperature);
  call.read("topK", options.sampling.top_k, 0);
  call.read("topP", options.sampling.top_p, 1);
  call.read("minP", options.sampling.min_p, 1);
  call.read("seed", options.sampling.seed);
  for (const JsonValue& stop : call["stop"].items()) options.stop.push_back(stop.text());
  options.on_text = [&](std::string_view text) {
    call.throw_if_cancelled();
    call.emit(Value(std::string(text)));
  };

  const Generation result =
      ingot::generate(subject.model, subject.tokenizer, call["prompt"].text(), options);
  const char* reason = result.stop_reason == StopReason::length      ? "length"
                       : result.stop_reason == StopReason::end_token ? "end_token"
                                                                     : "stop_string";
  return object({{"text", result.text}, {"ids", Value::array(result.ids)}, {"stopReason", reason}});
}

}  // namespace ingot::web
