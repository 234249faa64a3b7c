#include "model/quantized_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "model/packed_matrix.h"

namespace ingot {
namespace {

constexpr int64_t max_group_length = int64_t{1} << 24;

// These serve programs that also round the activations, or the cache.
constexpr std::array unneeded_endings{".input_scale",      ".input_scale_ub", ".input_zero_point",
                                      ".activation_scale", ".k_scale",        ".v_scale",
                                      ".kv_scale",         ".q_scale",        ".weight_shape"};

int64_t parts_in(int64_t count, int64_t part) { return (count + part - 1) / part; }

int read_bits(const JsonValue& json) {
  const auto bits = static_cast<int>(json.integer(1, 32));
  if (bits != 2 && bits != 4 && bits != 8) json.reject_as_unimplemented();
  return bits;
}

/// -1, or none, makes each row one group.
int64_t read_group_length(const JsonValue& json, int64_t width) {
  const int64_t length = json.present() ? json.integer(-1, max_group_length) : -1;
  return length > 0 ? length : width;
}

void require_text(const JsonValue& json, std::initializer_list<std::string_view> known) {
  if (json.present() && std::ranges::count(known, json.text()) == 0) json.reject_as_unimplemented();
}

class Joiner {
 public:
  Joiner(JsonValue settings, const std::string& source, StoredTensors& tensors)
      : settings_(std::move(settings)), source_(source), tensors_(tensors) {}

  JoinedMatrices join() {
    const JsonValue method = settings_["quant_method"];
    if (method.text() == "awq") {
      require_text(settings_["version"], {"gemm", "GEMM"});
      join_each(".qweight", &Joiner::awq);
    } else if (method.text() == "gptq") {
      require_text(settings_["checkpoint_format"], {"gptq", "gptq_v2"});
      if (!settings_["dynamic"].members().empty()) settings_["dynamic"].reject_as_unimplemented();
      join_each(".qweight", &Joiner::gptq);
    } else if (method.text() == "compressed-tensors") {
      read_scheme();
      join_each(".weight_packed", &Joiner::compressed);
      join_each(".weight_scale", &Joiner::bytes);
    } else if (method.text() == "fp8" || method.text() == "fbgemm_fp8") {
      tile_ = settings_["weight_block_size"];
      join_each(".weight_scale_inv", &Joiner::bytes);
      join_each(".weight_scale", &Joiner::bytes);
    } else if (method.text() == "mxfp4") {
      join_each("_blocks", &Joiner::mxfp4);
    } else {
      method.reject(
          "which is not implemented. Those that are: awq, gptq, compressed-tensors, fp8, "
          "fbgemm_fp8 and mxfp4");
    }
    std::erase_if(tensors_, [](const auto& entry) {
      return std::ranges::any_of(unneeded_endings,
                                 [&](const char* it) { return entry.first.ends_with(it); });
    });
    return result_;
  }

 private:
  /// `join_one` takes the tensor whose name has that ending, while `layer_` is the rest of it.
  void join_each(std::string_view ending, void (Joiner::*join_one)(const StoredTensor&)) {
    std::vector<std::string> layers;
    for (const auto& [name, tensor] : tensors_) {
      if (name.ends_with(ending)) layers.push_back(name.substr(0, name.size() - ending.size()));
    }
    for (const std::string& layer : layers) {
      layer_ = layer;
      (this->*join_one)(take(ending));
    }
  }

  bool has(std::string_view ending) const {
    return tensors_.contains(layer_ + std::string(ending));
  }

  StoredTensor take(std::string_view ending) {
    const auto entry = tensors_.extract(layer_ + std::string(ending));
    if (entry.empty()) fail("{}: the weights lack the tensor {}{}", source_, layer_, ending);
    return entry.mapped();
  }

  void require(const StoredTensor& tensor, bool is_right, std::string_view wanted) const {
    if (is_right) return;
    fail("{}: {} has a tensor of {} {}, where its quantization_config calls for {}", source_,
         layer_, tensor.type, to_string(tensor.shape), wanted);
  }

  Bytes take_words(std::string_view ending, const Shape& shape) {
    const StoredTensor tensor = take(ending);
    require(tensor, tensor.type == "I32" && tensor.shape == shape, "I32 " + to_string(shape));
    return tensor.bytes;
  }

  void require_matrix(const StoredTensor& tensor, std::string_view type) const {
    require(tensor, tensor.type == type && tensor.shape.size() == 2 && !tensor.bytes.empty(),
            fmt::format("a matrix of {}", type));
  }

  /// `scales` come without their values, and `shape` is what those must have.
  TileScales filled(TileScales scales, const StoredTensor& values, const Shape& shape) const {
    const bool is_vector = values.shape.size() < 2 && shape[1] == 1;
    require(values,
            is_floating(values.dtype().value_or(DType::i32)) &&
                (is_vector ? element_count(values.shape) == shape[0] : values.shape == shape),
            "floating-point scales of " + to_string(shape));
    scales.values = values.bytes;
    scales.dtype = values.dtype().value_or(DType::f32);
    return scales;
  }

  void add(const IntegerMatrix& matrix) {
    const StoredTensor& joined = tensors_[layer_ + ".weight"] = from_integers(matrix);
    result_.spare_biases.insert(layer_ + ".bias");
    if (matrix.codes.bits > 4 || joined.dtype() != DType::q8_0 || !result_.warnings.empty()) return;
    result_.warnings.push_back(fmt::format(
        "{} is held in 8.5 bits for each weight, as its groups are {}", source_,
        matrix.is_scattered ? "in the order of the activations" : "not multiples of 32"));
  }

  /// AWQ and GPTQ have a row of scales, and one of zeros, for each group.
  IntegerMatrix by_groups(const Shape& shape, PackedNumbers codes) {
    const int64_t length = read_group_length(settings_["group_size"], shape[1]);
    const int64_t count = parts_in(shape[1], length);
    const int64_t words = parts_in(shape[0], 32 / codes.bits);
    return {.name = layer_,
            .shape = shape,
            .codes = codes,
            .scales = filled({.tile_columns = length, .row_step = 1, .column_step = shape[0]},
                             take(".scales"), {count, shape[0]}),
            .zeros = PackedNumbers{take_words(".qzeros", {count, words}), codes.bits, true, 1,
                                   words, codes.is_interleaved}};
  }

  void awq(const StoredTensor& words) {
    if (read_bits(settings_["bits"]) != 4) settings_["bits"].reject_as_unimplemented();
    require_matrix(words, "I32");
    IntegerMatrix matrix = by_groups({8 * words.shape[1], words.shape[0]},
                                     {words.bytes, 4, true, 1, words.shape[1], true});
    matrix.is_symmetric = false;
    add(matrix);
  }

  void gptq(const StoredTensor& words) {
    require_matrix(words, "I32");
    const int bits = read_bits(settings_["bits"]);
    const Shape shape{words.shape[1], words.shape[0] * 32 / bits};
    IntegerMatrix matrix = by_groups(shape, {words.bytes, bits, false, 1, shape[0]});
    // The first version stores each zero less 1.
    if (matrix.zeros && settings_["checkpoint_format"].text_or("gptq") == "gptq")
      matrix.zeros->added = 1;
    if (has(".g_idx")) matrix.groups = take_words(".g_idx", {shape[1]});
    matrix.is_symmetric = settings_["sym"].boolean_or(true);
    matrix.is_scattered = settings_["desc_act"].boolean_or(false) &&
                          !settings_["static_groups"].boolean_or(false) &&
                          matrix.scales.tile_columns < shape[1];
    add(matrix);
  }

  /// compressed-tensors can give layers different schemes, which nearly no published model does.
  void read_scheme() {
    require_text(settings_["format"],
                 {"pack-quantized", "float-quantized", "int-quantized", "naive-quantized"});
    require_text(settings_["sparsity_config"]["format"], {"dense"});
    if (!settings_["transform_config"].members().empty())
      settings_["transform_config"].reject_as_unimplemented();
    for (const auto& [name, group] : settings_["config_groups"].members()) {
      const JsonValue own = group["weights"];
      if (scheme_.present() && own.dump() != scheme_.dump())
        own.reject("unlike the group before it, which is not implemented");
      scheme_ = own;
    }
    tile_ = scheme_["block_structure"];
  }

  void compressed(const StoredTensor& words) {
    require_matrix(words, "I32");
    require_text(scheme_["type"], {"int"});
    const int bits = read_bits(scheme_["num_bits"]);
    const Shape shape{words.shape[0], words.shape[1] * 32 / bits};
    const int64_t length = read_group_length(scheme_["group_size"], shape[1]);
    const int64_t count = parts_in(shape[1], length);
    IntegerMatrix matrix{.name = layer_,
                         .shape = shape,
                         .codes = {words.bytes, bits, false, words.shape[1], 1},
                         .scales = filled({.tile_columns = length, .row_step = count},
                                          take(".weight_scale"), {shape[0], count}),
                         .is_symmetric = scheme_["symmetric"].boolean_or(true),
                         .is_scattered = has(".weight_g_idx")};
    if (matrix.is_scattered) matrix.groups = take_words(".weight_g_idx", {shape[1]});
    if (!matrix.is_symmetric) {
      matrix.zeros = {take_words(".weight_zero_point", {parts_in(shape[0], 32 / bits), count}),
                      bits, true, count, 1};
    }
    add(matrix);
  }

  /// A byte for each weight, and a scale for the matrix, for each row, for each group or each tile.
  void bytes(const StoredTensor& scales) {
    const StoredTensor codes = take(".weight");
    const bool is_integer = codes.type == "I8" && scheme_["symmetric"].boolean_or(true);
    require_matrix(codes, is_integer ? "I8" : "F8_E4M3");
    const Shape& shape = codes.shape;
    Shape tile{element_count(scales.shape) == 1 ? shape[0] : 1,
               read_group_length(scheme_["group_size"], shape[1])};
    if (const std::vector<JsonValue> sizes = tile_.items(); sizes.size() == 2)
      tile = {sizes[0].integer(1, max_group_length), sizes[1].integer(1, max_group_length)};
    const Shape counts{parts_in(shape[0], tile[0]), parts_in(shape[1], tile[1])};
    const TileScales tiles = filled(
        {.tile_rows = tile[0], .tile_columns = tile[1], .row_step = counts[1]}, scales, counts);
    if (is_integer) {
      require(codes, shape[1] % 4 == 0, "rows of whole words");
      return add({layer_, shape, {codes.bytes, 8, false, shape[1] / 4, 1, false, 128}, tiles});
    }
    tensors_[layer_ + ".weight"] = from_fp8(layer_, codes, tiles);
    result_.has_fp8 = true;
  }

  void mxfp4(const StoredTensor& nibbles) {
    const StoredTensor exponents = take("_scales");
    require(exponents, exponents.type == "U8" && !exponents.shape.empty(), "exponents of U8");
    Shape shape = exponents.shape;
    shape.push_back(16);
    require(nibbles, nibbles.type == "U8" && nibbles.shape == shape, "U8 " + to_string(shape));
    tensors_[layer_ + "_blocks"] = from_mxfp4(nibbles, exponents);
  }

  JsonValue settings_;
  const std::string& source_;
  StoredTensors& tensors_;
  JsonValue scheme_;  // Of compressed-tensors' weights.
  JsonValue tile_;
  std::string layer_;
  JoinedMatrices result_;
};

}  // namespace

JoinedMatrices join_quantized_matrices(const JsonValue& settings, const std::string& source,
                                       StoredTensors& tensors) {
  return settings.present() ? Joiner(settings, source, tensors).join() : JoinedMatrices();
}

}  // namespace ingot
