#include "fuzz/targets.h"

#include <algorithm>
#include <stdexcept>

#include "core/error.h"
#include "formats/base64.h"
#include "formats/gguf.h"
#include "formats/hub.h"
#include "fuzz/files.h"
#include "ingot/ingot.h"
#include "model/outline.h"
#include "server/embeddings.h"
#include "server/origins.h"
#include "server/protocols.h"
#include "support/small_model.h"
#include "text/replies/reader.h"
#include "text/utf8.h"
#include "train/checkpoint.h"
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
  "parameters": {"type": "object",
    "properties": {"times": {"type": "integer"}, "bell": {"type": "string"}, "more": {}}}}}])";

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

void use(const Tokenizer& tokenizer) {
  tokenizer.decode(tokenizer.encode("The bell"));
  tokenizer.decode(tokenizer.encode(sample_text));
}

void use(const ChatTemplate& chat) {
  chat.render(std::array{Message{"user", "Hello"}});
  chat.mark_json(conversation, {.tools = std::string(tools)});
  ToolCallFormat::detect(chat);
  ChatFormat(chat, bytes_tokenizer())
      .prepare({std::string(conversation), {.tools = std::string(tools)}});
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
  const Path path = file_of("model.gguf", input);
  const Gguf file(path);
  for (const auto& [key, value] : file.metadata()) value.summary();
  if (file["tokenizer.ggml.tokens"].present()) use(Tokenizer::load(path));
  ChatTemplate::find(path);
  use_weights(path);
}

void model_folder(std::string_view input) { use_weights(folder_of(input)); }

void embedder(std::string_view input) {
  const Path folder = folder_of(input);
  const Model model = load_model(folder, cpu(), {.trainable = false});
  const EmbeddingRules rules = EmbeddingRules::read(folder, model.config());
  Embedder(model, rules)(std::array{rules.encode_query(Tokenizer::load(folder), sample_text)});
}

Sound hum() { return {std::vector(1600, 0.5F)}; }

void towers(std::string_view input) {
  const Path folder = folder_of(input);
  const Path source = is_file(folder / "model.gguf") ? folder / "model.gguf" : folder;
  const Senses senses = Senses::load(source, Tokenizer::load(source), cpu());
  senses.see({24, 16, std::vector<uint8_t>(size_t{24} * 16 * 3, 99)}).rows().to_floats();
  senses.hear(hum()).rows().to_floats();
}

void whisper(std::string_view input) {
  Transcriber(folder_of(input), cpu())(hum(), {.has_timestamps = true, .prompt = "A bell"});
}

void picture(std::string_view input) { Image::decode(input, "picture"); }
void sound(std::string_view input) { Sound::decode(input, "sound", Senses::max_seconds); }

void adapter(std::string_view input) {
  static const Model base = small_model(cpu(), small_config("qwen3"));
  const Path folder = folder_of(input);
  load_adapter(base, is_file(folder / "lora.gguf") ? folder / "lora.gguf" : folder);
}

void checkpoint(std::string_view input) {
  const Path path = file_of(checkpoint_name, input);
  plot_losses(OpenedCheckpoint(path, Safetensors::open_file(path).metadata(), {}).records());
}

void tokenizer(std::string_view input) { use(Tokenizer::load(folder_of(input))); }

void chat_template(std::string_view input) { use(ChatTemplate(std::string(input))); }
void gbnf(std::string_view input) { use(Grammar::from_gbnf(input)); }
void schema(std::string_view input) { use(Grammar::from_json_schema(input)); }

void token_files(std::string_view input) {
  const TextData opened = open_token_files(folder_of(input)).data;
  opened.require_context(4);
  opened.sample();
  opened.batch(0, 0, 2, 4);
}

/// A file's name says what to read from it.
void records(std::string_view input) {
  const Path path = folder_of(input) / input.substr(0, std::min<size_t>(input.find('\n'), 20));
  if (!names_examples(path) || path.parent_path() != scratch_folder()) fail("there are no records");
  const ExampleFormat format{bytes_tokenizer(), ChatTemplate(template_text), 0};
  if (input.starts_with("pairs")) {
    read_preferences(path, format);
  } else if (input.starts_with("prompts")) {
    read_prompts(path, format);
  } else {
    read_examples(path, format);
  }
}

/// A reply's reasoning, text, calls and arguments, when it comes whole or a character at a time.
std::array<std::string, 4> parts_of(const PreparedChat& chat, std::string_view reply, bool whole) {
  std::array<std::string, 4> parts;
  const auto add = [&](const std::vector<ReplyEvent>& events) {
    for (const ReplyEvent& event : events) parts[static_cast<size_t>(event.kind)] += event.text;
  };
  replies::Reader reader(chat.options.plan);
  while (!reply.empty()) {
    const size_t size = whole ? reply.size() : first_character(reply).size_bytes;
    add(reader.push(reply.substr(0, size)));
    reply.remove_prefix(size);
  }
  add(reader.finish());
  return parts;
}

/// A line that names one of the tests' templates, and then what its model wrote.
void reply(std::string_view input) {
  static const auto chats = [] {
    std::map<std::string, PreparedChat, std::less<>> found;
    for (const auto& it : std::filesystem::directory_iterator(INGOT_REPLY_TEMPLATES)) {
      const ChatFormat format(ChatTemplate(read_text(it.path())), bytes_tokenizer());
      found[it.path().stem().string()] = format.prepare(
          {R"([{"role": "user", "content": "Ring"}])", {.tools = std::string(tools)}});
    }
    return found;
  }();
  const auto chat = chats.find(input.substr(0, input.find('\n')));
  if (chat == chats.end() || chat->first == input) fail("no template is named");
  const std::string_view text = input.substr(chat->first.size() + 1);
  require_utf8(text, "the reply");
  if (parts_of(chat->second, text, false) != parts_of(chat->second, text, true))
    throw std::logic_error("the reply depends on where it is cut");
}

void name(std::string_view input) {
  const std::array results{HubName::parse(input).has_value(), from_data_url(input).has_value(),
                           server::origin_of(input).has_value()};
  if (std::ranges::count(results, true) == 0) fail("it names nothing");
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
  if (has("\"documents\"")) {
    server::read_rerank(service, body);
  } else if (has("\"tokens\"")) {
    server::detokenize(service, body);
  } else if (has("\"messages\"")) {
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
  static const std::map<std::string, FuzzTarget> targets{
      {"adapter", adapter},     {"checkpoint", checkpoint},
      {"embedder", embedder},   {"gbnf", gbnf},
      {"gguf", gguf},           {"model", model_folder},
      {"name", name},           {"picture", picture},
      {"records", records},     {"reply", reply},
      {"request", request},     {"schema", schema},
      {"sound", sound},         {"template", chat_template},
      {"tokenizer", tokenizer}, {"tokens", token_files},
      {"towers", towers},       {"whisper", whisper}};
  return targets;
}

}  // namespace ingot::testing
