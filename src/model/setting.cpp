#include "model/setting.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

namespace ingot {
namespace {

std::string whole_key(std::string_view architecture, std::string_view key) {
  return key.starts_with("ingot.") ? std::string(key) : fmt::format("{}.{}", architecture, key);
}

JsonValue member_of(const JsonValue& json, Keys keys) {
  const JsonValue usual = json[keys.json];
  return !keys.json_alias.empty() && json[keys.json_alias].present() ? json[keys.json_alias]
                                                                     : usual;
}

Setting in_formats_of(Keys keys, Setting setting) {
  if (keys.json.empty()) setting.read_json = {}, setting.write_json = {};
  if (keys.gguf.empty()) setting.read_gguf = {}, setting.write_gguf = {};
  return setting;
}

}  // namespace

nlohmann::json& JsonWriter::operator[](std::string_view key) const { return json_[key]; }
void JsonWriter::set_integer(std::string_view key, int64_t value) const { json_[key] = value; }
void JsonWriter::set_number(std::string_view key, float value) const {
  json_[key] = shortest_number(value);
}
void JsonWriter::set_boolean(std::string_view key, bool value) const { json_[key] = value; }
void JsonWriter::set_text(std::string_view key, std::string_view text) const { json_[key] = text; }
void JsonWriter::set_integers(std::string_view key, const std::vector<int64_t>& values) const {
  json_[key] = values;
}

GgufValue GgufSettings::operator[](std::string_view key) const {
  read_keys_.emplace(key);
  return file_[whole_key(architecture_, key)];
}

int64_t GgufSettings::size_or(std::string_view key, int64_t fallback) const {
  return (*this)[key].present() ? (*this)[key].integer(1, max_config_size) : fallback;
}

float GgufSettings::positive_or(std::string_view key, double fallback) const {
  const double value = (*this)[key].number_or(0);
  if (value < 0 || value > std::numeric_limits<float>::max()) {
    (*this)[key].reject("but should be above 0, and within the range of f32");
  }
  return static_cast<float>(value != 0 ? value : fallback);
}

void GgufSettings::require(std::string_view key, double implemented) const {
  if ((*this)[key].number_or(implemented) != implemented) (*this)[key].reject_as_unimplemented();
}

const GgufTensor* GgufSettings::find(std::string_view name) const {
  const auto found = std::ranges::find(file_.tensors(), name, &GgufTensor::name);
  return found != file_.tensors().end() ? &*found : nullptr;
}

bool GgufSettings::has_any(std::string_view ending) const {
  return std::ranges::any_of(file_.tensors(),
                             [&](const GgufTensor& it) { return it.name.ends_with(ending); });
}

std::string GgufWriter::key(std::string_view name) const { return whole_key(architecture, name); }

Setting size_setting(const Field<int64_t>& field, Keys keys, SizeRule rule) {
  return in_formats_of(
      keys, {[=](const JsonValue& json, ModelConfig& config) {
               const JsonValue value = member_of(json, keys);
               if (value.present() || !rule.has_json_default)
                 field(config) = value.integer(1, rule.most);
             },
             [=](const ModelConfig& config, const JsonWriter& json) {
               json.set_integer(keys.json, field.value_in(config));
             },
             [=](const GgufSettings& settings, ModelConfig& config) {
               const GgufValue value = settings[keys.gguf];
               field(config) =
                   value.present() || !rule.is_optional_in_gguf ? value.integer(1, rule.most) : 0;
             },
             [=](const ModelConfig& config, GgufWriter& out) {
               out.metadata.set_integer(out.key(keys.gguf), field.value_in(config));
             }});
}

Setting number_setting(const Field<float>& field, Keys keys, std::optional<float> fallback) {
  return in_formats_of(keys, {[=](const JsonValue& json, ModelConfig& config) {
                                field(config) = static_cast<float>(read_positive(
                                    member_of(json, keys), fallback.value_or(field(config))));
                              },
                              [=](const ModelConfig& config, const JsonWriter& json) {
                                json.set_number(keys.json, field.value_in(config));
                              },
                              [=](const GgufSettings& settings, ModelConfig& config) {
                                field(config) = settings.positive_or(keys.gguf, field(config));
                              },
                              [=](const ModelConfig& config, GgufWriter& out) {
                                out.metadata.set_number(out.key(keys.gguf), field.value_in(config));
                              }});
}

Setting flag_setting(const Field<bool>& field, Keys keys, bool usual) {
  return in_formats_of(keys, {[=](const JsonValue& json, ModelConfig& config) {
                                field(config) = member_of(json, keys).boolean_or(field(config));
                              },
                              [=](const ModelConfig& config, const JsonWriter& json) {
                                json.set_boolean(keys.json, field.value_in(config));
                              },
                              [=](const GgufSettings& settings, ModelConfig& config) {
                                field(config) = settings[keys.gguf].boolean_or(usual);
                              },
                              [=](const ModelConfig& config, GgufWriter& out) {
                                if (field.value_in(config) != usual)
                                  out.metadata.set_boolean(out.key(keys.gguf), !usual);
                              }});
}

Setting fixed_flag(std::string_view key, bool implemented) {
  return {[=](const JsonValue& json, ModelConfig&) {
    if (json[key].boolean_or(implemented) != implemented) json[key].reject_as_unimplemented();
  }};
}

Setting fixed_text(std::string_view key, std::string_view implemented) {
  return {[=](const JsonValue& json, ModelConfig&) {
    if (json[key].text_or(implemented) != implemented) json[key].reject_as_unimplemented();
  }};
}

Setting unimplemented(std::string_view key) {
  return {[=](const JsonValue& json, ModelConfig&) {
    const JsonValue value = json[key];
    if (value.is_object() ? !value.members().empty() : value.present())
      value.reject_as_unimplemented();
  }};
}

Setting passed_over(std::vector<std::string_view> json_keys,
                    std::vector<std::string_view> gguf_keys) {
  return {.read_json =
              [keys = std::move(json_keys)](const JsonValue& json, ModelConfig&) {
                for (const std::string_view key : keys) json[key];
              },
          .read_gguf =
              [keys = std::move(gguf_keys)](const GgufSettings& settings, ModelConfig&) {
                for (const std::string_view key : keys) settings[key];
              }};
}

Setting optional_size_setting(const Field<int64_t>& field, Keys keys) {
  return in_formats_of(keys,
                       {[=](const JsonValue& json, ModelConfig& config) {
                          const JsonValue value = member_of(json, keys);
                          if (has_key(json, keys.json)) field(config) = 0;
                          if (value.present()) field(config) = value.integer(0, max_config_size);
                        },
                        [=](const ModelConfig& config, const JsonWriter& json) {
                          json.set_integer(keys.json, field.value_in(config));
                        },
                        [=](const GgufSettings& settings, ModelConfig& config) {
                          const GgufValue value = settings[keys.gguf];
                          field(config) = value.present() ? value.integer(0, max_config_size) : 0;
                        },
                        [=](const ModelConfig& config, GgufWriter& out) {
                          out.metadata.set_integer(out.key(keys.gguf), field.value_in(config));
                        }});
}

Settings only_if(bool (*applies)(const ModelConfig&), Settings rows) {
  const auto guard_reader = [=](auto& read) {
    if (!read) return;
    read = [=](const auto& file, ModelConfig& config) {
      if (applies(config)) read(file, config);
    };
  };
  const auto guard_writer = [=](auto& write) {
    if (!write) return;
    write = [=](const ModelConfig& config, auto& file) {
      if (applies(config)) write(config, file);
    };
  };
  for (Setting& row : rows) {
    guard_reader(row.read_json);
    guard_reader(row.read_gguf);
    guard_writer(row.write_json);
    guard_writer(row.write_gguf);
  }
  return rows;
}

Setting unfollowed(std::string_view what, bool (*applies)(const ModelConfig&)) {
  return {.write_gguf = [=](const ModelConfig& config, GgufWriter& out) {
    if (applies(config)) out.unfollowed.emplace_back(what);
  }};
}

bool has_key(const JsonValue& json, std::string_view key) {
  return std::ranges::any_of(json.members(),
                             [&](const auto& member) { return member.first == key; });
}

double read_positive(const JsonValue& json, double fallback) {
  const double value = json.number_or(fallback);
  if (value < std::numeric_limits<float>::min() || value > std::numeric_limits<float>::max()) {
    json.reject("but should be above 0, and within the range of f32");
  }
  return value;
}

nlohmann::json shortest_number(float value) {
  return nlohmann::json::parse(fmt::format("{}", value)).get<double>();
}

}  // namespace ingot
