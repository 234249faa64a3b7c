// Where a model keeps its chat template.

#include <fmt/format.h>

#include "core/error.h"
#include "formats/text_file.h"
#include "ingot/chat.h"
#include "text/gguf_vocabulary.h"
#include "text/jinja/interpreter.h"
#include "text/tokenizer_json.h"

namespace ingot {
namespace {

/// One template that takes the second of these when there are tools, as transformers would. It can
/// be saved wherever one can.
std::optional<std::string> joined(std::optional<std::string> usual,
                                  std::optional<std::string> for_tools) {
  if (!usual || !for_tools) return usual ? usual : for_tools;
  // Jinja drops a template's last line break, and the one after a tag.
  for (std::string* text : {&*usual, &*for_tools}) {
    if (text->ends_with('\n')) text->pop_back();
  }
  if (usual->find(*for_tools) != std::string::npos) return usual;
  return fmt::format("{{% if tools %}}\n{}{{{{ '' }}}}{{% else %}}\n{}{{{{ '' }}}}{{% endif %}}",
                     *for_tools, *usual);
}

/// `entry` is a template, or a list of named ones.
std::optional<std::string> template_of(const JsonValue& entry) {
  if (!entry.present()) return std::nullopt;
  if (!entry.is_list()) return entry.text();
  std::map<std::string, std::optional<std::string>> named;
  for (const JsonValue& item : entry.items()) named[item["name"].text()] = item["template"].text();
  if (!named["default"] && !named["tool_use"])
    entry.reject("but has no template named \"default\"");
  return joined(named["default"], named["tool_use"]);
}

JsonValue read_if_there(const ModelSource& source, const std::string& file) {
  const auto path = source.find(file);
  return path ? JsonValue::read(*path) : JsonValue();
}

std::map<std::string, std::string> named_tokens_of(const ModelSource& source) {
  if (source.is_gguf()) return read_named_tokens(Gguf(source.gguf_path()));
  std::map<std::string, std::string> tokens;
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    const JsonValue file = read_if_there(source, name);
    for (const char* role : token_roles) {
      if (file[role].present()) tokens.emplace(role, read_token_text(file[role]));
    }
  }
  return tokens;
}

}  // namespace

std::optional<ChatTemplate> ChatTemplate::find(const ModelSource& source) {
  const std::string name = "the chat template of " + source.name();
  if (source.is_gguf()) {
    const Gguf file(source.gguf_path());
    const auto text_at = [&](const char* key) {
      return file[key].present() ? std::optional(std::string(file[key].text())) : std::nullopt;
    };
    const auto text =
        joined(text_at("tokenizer.chat_template"), text_at("tokenizer.chat_template.tool_use"));
    if (!text) return std::nullopt;
    return ChatTemplate(*text, read_named_tokens(file), name);
  }

  const auto text_of = [&](const char* file) {
    const auto path = source.find(file);
    return path ? std::optional(read_text_file(*path)) : std::nullopt;
  };
  std::optional<std::string> text = text_of("chat_template.jinja");
  if (text) text = joined(text, text_of("additional_chat_templates/tool_use.jinja"));
  if (!text) text = template_of(read_if_there(source, "tokenizer_config.json")["chat_template"]);
  if (!text) text = template_of(read_if_there(source, "chat_template.json")["chat_template"]);
  if (!text) return std::nullopt;
  return ChatTemplate(*std::move(text), named_tokens_of(source), name);
}

std::optional<ChatTemplate> ChatTemplate::find(const ModelSource& base,
                                               const std::optional<ModelSource>& adapter) {
  std::optional<ChatTemplate> own = adapter ? find(*adapter) : std::nullopt;
  if (!own) return find(base);
  // An adapter's folder need not repeat the names of the tokens.
  std::map<std::string, std::string> tokens = named_tokens_of(*adapter);
  tokens.merge(named_tokens_of(base));
  return ChatTemplate(own->text(), tokens, own->name());
}

ChatTemplate ChatTemplate::read(const std::filesystem::path& file, const ModelSource& source) {
  ChatTemplate result(read_text_file(file), named_tokens_of(source), file.string());
  jinja::parse_template(result.text(), result.name());  // A mistake in it is found at once.
  return result;
}

ChatTemplate ChatTemplate::load(const ModelSource& source) {
  if (auto found = find(source)) return *std::move(found);
  fail("{} has no chat template. Use a model that was tuned for chat.", source.name());
}

void ChatTemplate::save(const std::filesystem::path& folder) const {
  make_folders(folder);
  write_file(folder / "chat_template.jinja", text());
}

}  // namespace ingot
