#include "fuzz/targets.h"

#include <algorithm>

#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "formats/text_file.h"
#include "ingot/ingot.h"
#include "model/outline.h"
#include "server/embeddings.h"
#include "server/protocols.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"
#include "train/metrics.h"

namespace ingot::testing {
namespace {

constexpr std::string_view sample_text = "The bell, 1234  times:\n\n<|open|>é 鐘 it's";

constexpr std::string_view conversation = R"([
  {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Ring it"},
  {"role": "assistant", "content": "", "tool_calls": [{"id": "a", "type": "function",
    "function": {"name": "ring", "arguments": "{\"times\": 2}"}}]},
  {"role": "tool", "content": "rung", "tool_call_id": "a"},
  {"role": "assistant", "content": "Done."}])";

constexpr std::string_view tools = R"([{"type": "function", "function": {"name": "ring",
  "parameters": {"type": "object", "properties": {"times": {"type": "integer"}}}}}])";

constexpr const char* template_text =
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% for c in m.tool_calls %}"
    "<tool_call>{{ {'name': c.function.name, 'arguments': c.function.arguments} | tojson }}"
    "</tool_call>{% endfor %}</>{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}";

const Tokenizer& bytes_tokenizer() {
  static const Tokenizer tokenizer = Tokenizer::learn(std::array{conversation}, 300);
  return tokenizer;
}

const Device& cpu() {
  static const Device device = Device::open("cpu", {.threads = 1});
  return device;
}

/// Holds what a target writes, until the next target starts.
Path emptied_folder() {
  static const TemporaryFolder root;
  const Path folder = root / "files";
  std::filesystem::remove_all(folder);
  make_folders(folder);
  return folder;
}

Path written(const Path& path, std::string_view contents) {
  File(path, File::Mode::replace).write(bytes_of(contents));
  return path;
}

/// A folder with a file for each name, from the parts of `input` between lines of "@@@@".
Path folder_of(std::string_view input, std::initializer_list<const char*> names) {
  constexpr std::string_view separator = "\n@@@@\n";
  const Path folder = emptied_folder();
  for (const char* name : names) {
    const std::string_view part = input.substr(0, input.find(separator));
    if (!part.empty()) written(folder / name, part);
    input.remove_prefix(std::min(input.size(), part.size() + separator.size()));
  }
  return folder;
}

void use(const Tokenizer& tokenizer) {
  tokenizer.decode(tokenizer.encode("The bell"));
  tokenizer.decode(tokenizer.encode(sample_text));
}

void use(const ChatTemplate& chat) {
  chat.render(std::array{Message{"user", "Hello"}});
  chat.mark_json(conversation, {.tools = std::string(tools)});
  ToolCallFormat::detect(chat);
}

void use(const Grammar& grammar) {
  GrammarMatcher matcher(grammar, bytes_tokenizer());
  for (int32_t step = 0, id = 0; step < 8; ++step) {
    const std::span<const uint32_t> mask = matcher.allowed();
    if (std::ranges::count(mask, 0U) == std::ssize(mask)) return;
    const auto count = static_cast<int32_t>(bytes_tokenizer().vocabulary_size());
    id = (id + 37) % count;
    while ((mask[id / 32] >> id % 32 & 1) == 0) id = (id + 1) % count;
    matcher.accept(id);
  }
}

void use_weights(const ModelSource& source) {
  load_outline(source);
  const Model model = load_model(source, cpu(), {.trainable = false});
  model(Tensor::from_ids(cpu(), {1, 2}, std::array{0, 0})).to_floats();
}

void gguf(std::string_view input) {
  const Path path = written(emptied_folder() / "model.gguf", input);
  const Gguf file(path);
  for (const auto& [key, value] : file.metadata()) value.summary();
  if (file["tokenizer.ggml.model"].present()) use(Tokenizer::load(path));
  ChatTemplate::find(path);
  use_weights(path);
}

void model_folder(std::string_view input) {
  use_weights(folder_of(input, {"config.json", "generation_config.json", "model.safetensors",
                                "model.safetensors.index.json", "shard.safetensors"}));
}

void adapter(std::string_view input) {
  static const Model base = small_model(cpu(), small_config("qwen3"));
  load_adapter(base, folder_of(input, {"adapter_config.json", "adapter_model.safetensors"}));
}

void checkpoint(std::string_view input) {
  const Safetensors file = Safetensors::open_file(written(emptied_folder() / "checkpoint", input));
  if (file.metadata().contains("metrics")) {
    plot_losses(parse_csv(file.metadata().at("metrics"), "metrics"));
  }
}

void tokenizer(std::string_view input) {
  use(Tokenizer::load(folder_of(input, {"tokenizer.json", "tokenizer_config.json", "vocab.json",
                                        "merges.txt", "added_tokens.json"})));
}

void chat_template(std::string_view input) { use(ChatTemplate(std::string(input))); }
void gbnf(std::string_view input) { use(Grammar::from_gbnf(input)); }
void schema(std::string_view input) { use(Grammar::from_json_schema(input)); }

/// Token files of each program, or else examples.
void data(std::string_view input) {
  const Path folder = folder_of(input, {"examples.jsonl", "train.bin", "val.bin", "meta.pkl",
                                        "tokens.json", "shard-00000.tokens", "tokenizer.json"});
  if (is_file(folder / "examples.jsonl")) {
    read_examples(folder / "examples.jsonl", {bytes_tokenizer(), ChatTemplate(template_text), 0});
    return;
  }
  const TextData opened = open_token_files(folder).data;
  opened.require_context(4);
  opened.sample();
  opened.batch(0, 0, 2, 4);
}

/// As a request's body, and as a reply that may hold tool calls.
void request(std::string_view input) {
  static const server::Service service(
      {bytes_tokenizer(), ChatTemplate(template_text), {}, {.width = 768}},
      {.vocabulary_size = 300}, "model", 4096);
  static const ToolCallFormat format = ToolCallFormat::detect(*service.chat_template).value();
  format.parse(input);
  format.streamable_size(input);
  server::Body body(input);
  const auto has = [&](std::string_view key) { return input.find(key) != std::string_view::npos; };
  if (has("\"messages\"")) {
    (has("\"system\":") ? server::read_message : server::read_chat)(service, body);
  } else if (has("\"instructions\"")) {
    server::read_response(service, body);
  } else if (has("\"input\"")) {
    server::read_embeddings(service, body);
  } else {
    server::read_completion(service, body);
  }
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string, FuzzTarget> targets{{"adapter", adapter},
                                                         {"checkpoint", checkpoint},
                                                         {"data", data},
                                                         {"gbnf", gbnf},
                                                         {"gguf", gguf},
                                                         {"model", model_folder},
                                                         {"request", request},
                                                         {"schema", schema},
                                                         {"template", chat_template},
                                                         {"tokenizer", tokenizer}};
  return targets;
}

}  // namespace ingot::testing
