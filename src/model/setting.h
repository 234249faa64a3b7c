#pragma once

#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf.h"
#include "formats/json.h"
#include "ingot/model_config.h"

// A family's settings are rows of a table. Each row reads and writes itself, in config.json and in
// a GGUF's metadata, where what llama.cpp has no key for is under "ingot.".

namespace ingot {

/// The limit on any size in a config, which keeps every product of two far from overflowing.
constexpr int64_t max_config_size = 1 << 24;
constexpr int64_t max_layers = 4096;

/// The object in config.json.
class JsonWriter {
 public:
  explicit JsonWriter(nlohmann::json& json) : json_(json) {}

  void set_integer(std::string_view key, int64_t value) const;
  void set_number(std::string_view key, float value) const;
  void set_boolean(std::string_view key, bool value) const;
  void set_text(std::string_view key, std::string_view text) const;
  void set_integers(std::string_view key, const std::vector<int64_t>& values) const;
  /// Makes the member null, if it is new.
  nlohmann::json& operator[](std::string_view key) const;

 private:
  nlohmann::json& json_;
};

/// The keys that start with a file's architecture, and its tensors.
class GgufSettings {
 public:
  explicit GgufSettings(const Gguf& file)
      : file_(file), architecture_(file["general.architecture"].text()) {}

  const Gguf& file() const { return file_; }
  std::string_view architecture() const { return architecture_; }

  /// A key that starts with "ingot." stands as it is.
  GgufValue operator[](std::string_view key) const;
  bool was_read(const std::string& key) const { return read_keys_.contains(key); }

  int64_t size_or(std::string_view key, int64_t fallback) const;
  /// As in llama.cpp, 0 stands for a value that is absent.
  float positive_or(std::string_view key, double fallback) const;
  void require(std::string_view key, double implemented) const;

  /// Null if there is no such tensor.
  const GgufTensor* find(std::string_view name) const;
  /// Whether any tensor's name ends so.
  bool has_any(std::string_view ending) const;

 private:
  const Gguf& file_;
  std::string_view architecture_;
  mutable std::set<std::string> read_keys_;
};

/// What a config adds to a GGUF.
struct GgufWriter {
  GgufMetadata& metadata;
  std::string_view architecture;
  std::map<std::string, std::vector<float>> rope_tensors = {};
  std::vector<std::string> unfollowed = {};  ///< What Ingot keeps, and llama.cpp would not follow.

  /// The whole key, as `GgufSettings` finds it.
  std::string key(std::string_view name) const;
};

/// How the names of RoPE's tensors start. Settings read them, and they are no parameters.
constexpr std::string_view gguf_rope_prefix = "rope_f";
/// The tensor with a divisor for each of RoPE's frequencies.
constexpr std::string_view gguf_rope_divisors = "rope_freqs.weight";

/// Any of the four may be absent. A reader changes the family's defaults, and refuses by name what
/// changes the maths and is not implemented. A writer gets a config with no 0 for a size.
struct Setting {
  std::function<void(const JsonValue&, ModelConfig&)> read_json;
  std::function<void(const ModelConfig&, const JsonWriter&)> write_json;
  std::function<void(const GgufSettings&, ModelConfig&)> read_gguf;
  std::function<void(const ModelConfig&, GgufWriter&)> write_gguf;
};

/// They are read in order.
using Settings = std::vector<Setting>;

/// A member of a config, or of one of its parts.
template <typename Value>
class Field {
 public:
  Field(Value ModelConfig::* member)
      : find_([=](ModelConfig& it) -> Value& { return it.*member; }) {}
  Field(Value ModelExtras::* member) : Field(&ModelConfig::extras, member) {}
  Field(Value SomeBiases::* member) : Field(&ModelConfig::some_biases, member) {}
  Field(Value Multipliers::* member) : Field(&ModelConfig::multipliers, member) {}

  Value& operator()(ModelConfig& config) const { return find_(config); }
  Value value_in(ModelConfig config) const { return find_(config); }

 private:
  template <typename Group>
  Field(Group ModelConfig::* group, Value Group::* member)
      : find_([=](ModelConfig& it) -> Value& { return it.*group.*member; }) {}

  std::function<Value&(ModelConfig&)> find_;
};

/// A format whose key is empty does not hold the setting.
struct Keys {
  std::string_view json;
  std::string_view gguf = {};
  std::string_view json_alias = {};  ///< Only read, and then it wins, as in transformers.
};

struct SizeRule {
  bool has_json_default = true;
  bool is_optional_in_gguf = false;  ///< It is then 0.
  int64_t most = max_config_size;
};

Setting size_setting(const Field<int64_t>& field, Keys keys, SizeRule rule = {});
/// Above 0. Where it is absent it is `fallback`, or else the family's default.
Setting number_setting(const Field<float>& field, Keys keys, std::optional<float> fallback = {});
/// A GGUF has it only where it is not the `usual` one.
Setting flag_setting(const Field<bool>& field, Keys keys, bool usual = false);
/// A setting in config.json of which only one value is implemented.
Setting fixed_flag(std::string_view key, bool implemented);
Setting fixed_text(std::string_view key, std::string_view implemented);
/// One that must be absent, null or an empty object.
Setting unimplemented(std::string_view key);
/// Keys that change nothing here, or repeat what others say.
Setting passed_over(std::vector<std::string_view> json_keys,
                    std::vector<std::string_view> gguf_keys = {});
/// A size that may be 0, null or, in a GGUF, absent for none.
Setting optional_size_setting(const Field<int64_t>& field, Keys keys);
/// The rows, for a config of which `applies` is true by then.
Settings only_if(bool (*applies)(const ModelConfig&), Settings rows);
/// Warns, where `applies`, that llama.cpp would not follow `what`.
Setting unfollowed(std::string_view what, bool (*applies)(const ModelConfig&));

/// Whether it is there, even as null.
bool has_key(const JsonValue& json, std::string_view key);
/// A finite number above 0.
double read_positive(const JsonValue& json, double fallback);
/// Through its shortest digits, so that 1e-5 is not written as 9.999999747378752e-06.
nlohmann::json shortest_number(float value);

}  // namespace ingot
