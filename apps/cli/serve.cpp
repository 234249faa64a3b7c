#include <fmt/format.h>

#include <cstdlib>

#include "command.h"
#include "generation.h"
#include "interrupt.h"
#include "output.h"
#include "sense_flags.h"
#include "server/origins.h"
#include "server/server.h"
#include "text/words.h"

namespace ingot::cli {
namespace {

constexpr int64_t max_port = 65535;

class Serve final : public Command {
 public:
  Flags flags() override {
    return Flags{model_flag(model_name_),
                 text_flag("--host", "ADDRESS", options_.host,
                           "Where to listen (default: 127.0.0.1)"),
                 {"--port", "N", "0 takes any that is free (default: 8080)",
                  [this](const std::string& value) {
                    const int64_t port = parse_count("--port", value, 0);
                    if (port > max_port) reject_value("--port", "at most 65535", value);
                    options_.port = static_cast<int>(port);
                  }},
                 only_once(
                     text_flag("--api-key", "KEY", key_,
                               "Clients must send this (default: INGOT_API_KEY, if it is set)")),
                 repeatable({"--allow-origin", "URL",
                             "Let this site's pages call the server; may be repeated",
                             [this](const std::string& url) {
                               const std::optional<std::string> origin = server::origin_of(url);
                               if (!origin)
                                 reject_value("--allow-origin",
                                              "one site, such as http://localhost:3000", url);
                               options_.allowed_origins.push_back(*origin);
                             }}),
                 text_flag("--name", "TEXT", options_.model_name,
                           "The model's id (default: MODEL's name)"),
                 count_flag("--sequences", options_.engine.sequences, 1,
                            "Replies that are written at once (default: 32)"),
                 count_flag("--cache-tokens", options_.engine.cache_tokens, 1,
                            "Room in the KV cache that they share (default: what is free)"),
                 count_flag("--queue", options_.max_waiting, 0,
                            "Replies that may wait their turn (default: 256)"),
                 switch_flag("--text-only", is_text_only_,
                             "Leave out any towers for pictures and sounds")} +
           sense_flags_.flags() + chat_flags_.flags() + engine_flags_.flags();
  }

  int run(const CommonOptions& given) override {
    if (const char* key = std::getenv("INGOT_API_KEY"); !key_ && key != nullptr) key_ = key;
    options_.api_key = trim(key_.value_or(""));
    // Most often a variable was not set, and the server would be open to all.
    if (key_ && options_.api_key.empty()) {
      throw UsageError(
          "the API key is empty. To serve without one, leave out --api-key and unset "
          "INGOT_API_KEY.");
    }
    if (options_.model_name.empty()) {
      // Clients have no need to learn where a folder is.
      const std::filesystem::path path(model_name_);
      options_.model_name = exists(path) ? canonical(path).filename().string() : model_name_;
    }
    for (const auto& [name, adapter] : given.named_adapters) {
      if (name == options_.model_name)
        throw UsageError(name + " is the base model's name, so no adapter can have it");
    }
    const auto [source, common] = given.with_model(model_name_);
    server::Server server =
        Transcriber::suits(source) ? speech_server(common, source) : text_server(common, source);
    catch_interrupts();
    if (common.json) print_json({{"url", server.url()}, {"model", options_.model_name}});
    print_note(fmt::format("Serving {} at {}\n", options_.model_name, server.url()));
    server.run_until([] { return caught_interrupt() != 0; });
    return 0;
  }

 private:
  server::Server speech_server(const CommonOptions& common, const ModelSource& source) const {
    if (common.fp8_weights || !common.adapter_name.empty() || !common.named_adapters.empty())
      throw UsageError("a speech model takes no --quantize or --adapter");
    const Device device = common.open_device();
    const Transcriber transcriber(source, device, common.dtype_for(device));
    return {
        {.tokenizer = transcriber.tokenizer(), .transcriber = transcriber}, std::nullopt, options_};
  }

  server::Server text_server(const CommonOptions& common, const ModelSource& source) {
    server::Language language{common.load_tokenizer(source),
                              chat_flags_.find_template(common, source), chat_flags_.request};
    const ModelConfig config = load_config(source);
    try {
      language.embedding = EmbeddingRules::read(source, config);
    } catch (const Error& error) {
      if (config.extras.is_encoder) throw;
      language.embedding_refusal = error.what();
    }
    if (config.extras.is_encoder) return {language, common.load_for_inference(source), options_};

    const Model model = engine_flags_.load(common, source);
    engine_flags_.check_draft(language.tokenizer);
    try {
      if (!is_text_only_ && !common.group)
        language.senses = sense_flags_.find(source, language.tokenizer, model);
    } catch (const Error& error) {
      if (sense_flags_.names_file()) throw;
      language.media_refusal = error.what();
      warn("only text is served: {}", error.what());
    }
    return {language, model, options_};
  }

  std::string model_name_;
  std::optional<std::string> key_;
  bool is_text_only_ = false;
  SenseFlags sense_flags_;
  ChatFlags chat_flags_;
  server::ServerOptions options_;
  EngineFlags engine_flags_{options_.engine, usual_memory_share};
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<Serve>(); }

}  // namespace ingot::cli
