#include "ingot/tool_calls.h"

#include "text/jinja/json.h"
#include "text/replies/grammars.h"
#include "text/replies/reader.h"

namespace ingot {

std::optional<ToolCallFormat> ToolCallFormat::detect(const ChatTemplate& chat_template) {
  ToolCallFormat format;
  format.form_ = std::make_shared<replies::ReplyForm>(replies::learn_form(chat_template));
  if (!format.form_->calls) return std::nullopt;
  return format;
}

ParsedReply ToolCallFormat::parse(std::string_view reply) const {
  ParsedReply result = replies::read_whole(*form_, reply);
  try {
    for (ToolCall& call : result.calls)
      call.arguments = jinja::to_json(jinja::parse_json(call.arguments, "a call"));
  } catch (const Error&) {
    return {std::string(reply)};
  }
  return result;
}

size_t ToolCallFormat::streamable_size(std::string_view reply) const {
  size_t size = 0;
  for (const ReplyEvent& event : replies::Reader(replies::open_plan(*form_)).push(reply)) {
    if (event.kind != ReplyEvent::Kind::text) break;
    size += event.text.size();
  }
  return size;
}

Grammar ToolCallFormat::grammar(std::string_view tools, const Tokenizer& tokenizer,
                                const ToolChoice& choice) const {
  return replies::call_grammar(*form_,
                               replies::chosen_tools(replies::read_tools(tools), choice.name),
                               tokenizer, {.allows_several = choice.allows_several});
}

}  // namespace ingot
