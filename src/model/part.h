#pragma once

#include <map>
#include <memory>

#include "ingot/nn.h"
#include "model/blueprint.h"
#include "model/pass.h"
#include "model/state.h"

namespace ingot {

class ComposedPass;

constexpr float initial_deviation = 0.02F;
/// New heads of a recurrence forget at rates that are spread over two orders of magnitude.
constexpr Initial new_log_rates{-2, 1};

/// What a branch computes. It says what it needs, and leaves to the pass how that is done.
class LayerPart : public Module {
 public:
  virtual ~LayerPart() = default;

  virtual LayerOutput operator()(const LayerInput& input, Pass& pass) const = 0;
  virtual StateSpec state() const { return {}; }
  /// Whether each process computes a term of the result, from its share of the parameters.
  virtual bool is_split() const { return false; }

  /// f32 `[batch, heads, query, key]`, or absent for a part that does not attend.
  virtual Tensor attention_maps(const Tensor& /*x*/, ComposedPass& /*pass*/) const { return {}; }
};

/// Tensors that are not parameters. Layers with equal values share one.
class Constants {
 public:
  explicit Constants(Device device) : device_(std::move(device)) {}

  /// Where those that follow are made.
  void move_to(const Device& device);
  /// Absent for no values.
  Tensor of(const std::vector<float>& values);

 private:
  Device device_;
  std::map<std::vector<float>, Tensor> made_;
};

/// Of some units, such as heads, those that this process computes.
struct Portion {
  int64_t total = 0;
  int64_t begin = 0;
  int64_t end = total;

  int64_t size() const { return end - begin; }
  bool is_whole() const { return size() == total; }
  /// The same in units that are so many times smaller.
  Portion operator*(int64_t factor) const { return {total * factor, begin * factor, end * factor}; }
};

/// For a dimension along which these lie side by side.
Split split_of(std::initializer_list<Portion> shares, int dimension = 0);

/// What a part is built from.
struct PartContext {
  ParameterSource source;  ///< Its layer's.
  Site site;
  int64_t width;
  int64_t layer_count;
  Constants& constants;

  /// A projection from the residual stream.
  Linear from_stream(std::string_view name, int64_t outputs, bool has_bias = false) const;
  Linear from_stream(std::string_view name, std::initializer_list<Portion> outputs,
                     bool has_bias = false) const;
  /// One that adds to the stream, whose variance then does not grow with depth.
  Linear to_stream(std::string_view name, int64_t inputs, bool has_bias = false) const;
  Linear to_stream(std::string_view name, Portion inputs, bool has_bias = false) const;
  /// A stored vector that training leaves alone.
  NamedTensor untrained(std::string_view name, int64_t size, Initial initial) const;

  int64_t process_count() const;
  /// No process has more than the first. If there are too few to go round, each has them all.
  Portion share_of_heads(int64_t count) const;
  /// In whole blocks of the model's quantized types, where that can be. Any that are left over go
  /// to other processes in each layer.
  Portion share_of_columns(int64_t count) const;
};

/// With the sum over the processes after it, if it is split.
std::shared_ptr<const LayerPart> summed(std::shared_ptr<const LayerPart> part,
                                        const PartContext& context);

/// Returns layers that share their input, with their frozen weights next to each other.
std::vector<Linear> placed_together(std::vector<Linear> layers);

// Each is defined in a file of src/parts.
std::shared_ptr<const LayerPart> make_part(const AttentionSpec& spec, const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const ConvolutionSpec& spec, const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const RecurrenceSpec& spec, const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const DenseSpec& spec, const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const ExpertsSpec& spec, const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const LatentAttentionSpec& spec,
                                           const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const SelectiveScanSpec& spec,
                                           const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const SideBySideSpec& spec, const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const LayerEmbeddingSpec& spec,
                                           const PartContext& context);
std::shared_ptr<const LayerPart> make_part(const CrossAttentionSpec& spec,
                                           const PartContext& context);

}  // namespace ingot
