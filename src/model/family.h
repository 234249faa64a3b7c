#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/arrangement.h"
#include "model/blueprint.h"
#include "model/setting.h"

namespace ingot {

enum class FileFormat : uint8_t { folder, gguf };

/// The names of one of the decoder's modules or parameters. Those of a block are relative to it.
/// A `*` in the folder's stands for each matrix of a stack. A rule with an empty name says nothing
/// of that format.
struct TensorRule {
  using Transform = std::function<void(const ModelConfig&, Arrangement&)>;

  std::string_view ours;
  std::string_view folder;
  std::string_view gguf;
  Transform in_folder = {};
  Transform in_gguf = {};
};

/// Of rules for the same name, the last counts.
using TensorRules = std::vector<TensorRule>;

/// Where and how a file holds a parameter.
struct Place {
  std::string name;
  Arrangement arrangement;

  bool is_stack() const { return name.find('*') != std::string::npos; }
  /// That of one matrix of a stack.
  std::string name_of(int64_t index) const;
};

/// How a tower makes a picture's rows. Each way is a file of src/senses.
enum class PictureTower : uint8_t { none, merged, square, tiled, pooled };

/// One architecture: two tables, and a function. Each is a file of src/families.
struct Family {
  struct Names {
    std::string_view folder;        ///< `model_type` in config.json.
    std::string_view gguf;          ///< Empty if it is kept only in folders.
    std::string_view architecture;  ///< The class that transformers loads it as.
    /// Starts the names of a model with an output head, and is missing from those of a bare one.
    std::string_view base_prefix = "model.";
    std::string_view blocks =
        "layers";  ///< Follows that prefix, and comes before a block's number.
    std::string_view class_prefix = {};  ///< If transformers renames the base prefix on loading.
    std::string_view gguf_with_experts = {};  ///< If such a model has another name there.
  };

  /// A model of which this family is the text side, under `text_config`.
  struct Whole {
    std::string_view folder;
    std::vector<std::string_view>
        text_prefixes;                ///< In place of the base prefix, the longest first.
    std::string_view adapter_prefix;  ///< The one that the class which transformers chooses has.
  };

  Names names;
  ModelConfig defaults;
  Settings settings;
  TensorRules tensors;
  Layer (*layer)(const ModelConfig& config, int64_t index) = plain_layer;

  std::optional<Whole> whole = {};
  /// How the names of tensors start that belong to other towers or heads, and are not loaded.
  std::vector<std::string_view> unused_prefixes = {};
  /// The same for prefixes that depend on the config.
  std::vector<std::string> (*spare_tensors)(const ModelConfig& config, FileFormat format) = nullptr;
  /// Where some files have a parameter instead. These are only read.
  TensorRules other_tensors = {};
  /// How those of a multi-token head start in a folder. Empty if the family has none.
  std::string_view multi_token_prefix = {};
  /// Its files hold every bias, so a model without any is saved with zeros.
  bool always_stores_biases = false;
  /// Tells its GGUF files from those of another family with the same name there.
  bool (*claims)(const GgufSettings& settings) = nullptr;
  /// Changes what lies before and after the layers.
  void (*finish)(const ModelConfig& config, Blueprint& blueprint) = nullptr;

  /// Of the whole model.
  struct Towers {
    PictureTower pictures = PictureTower::none;
    std::string_view projector = {};  ///< What an mmproj file calls that.
    bool hears = false;
  };
  Towers towers = {};

  /// `parameter` is "MODULE.KIND" or "blocks.N.MODULE.KIND".
  Place place_of(const ModelConfig& config, std::string_view parameter, FileFormat format) const;
  /// The first of that and the other places whose tensor a file `has`, or else the usual one.
  Place place_in(const ModelConfig& config, std::string_view parameter, FileFormat format,
                 const std::function<bool(const std::string&)>& has) const;
  /// How the names of a block start in a folder. A multi-token head's follows the model's last.
  std::string block_prefix(const ModelConfig& config, int64_t number) const;
  /// A name in a folder, without any prefix of the whole model's.
  std::string_view bare(std::string_view name) const;
};

/// In the order of their files' names.
const std::vector<Family>& all_families();

/// By `model_type`: its own, or that of the whole model.
const Family* try_find_family(std::string_view model_type);
const Family& find_family(std::string_view model_type);
/// A whole model may have one of several text sides.
const Family& find_family(std::string_view model_type, std::string_view text_type);
const Family& find_family(const GgufSettings& settings);

/// The config with every size that may be 0 for a default filled in.
ModelConfig spelled_out(ModelConfig config);

template <typename Row>
  requires std::same_as<Row, Setting> || std::same_as<Row, TensorRule>
std::vector<Row> operator+(std::vector<Row> first, const std::vector<Row>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace ingot
