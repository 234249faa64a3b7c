#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/low_rank.h"
#include "ingot/ops.h"

namespace ingot {

class Peers;
class WeightStore;

/// The normal distribution that a new parameter is drawn from.
struct Initial {
  float mean = 0;
  float standard_deviation = 0;
};

/// What a parameter is for, which decides the type that it is held in while it is not trained.
enum class ParameterRole : uint8_t {
  exact,    ///< Always f32, as norms and biases are.
  matrix,   ///< A Linear's weight, which can take an adapter.
  table,    ///< A row for each token or position.
  experts,  ///< A stack of matrices.
  filter,   ///< Small, and held in the type of the activations.
};

/// What this process holds of a parameter, where several processes divide a layer.
struct Split {
  struct Run {
    int64_t begin = 0;
    int64_t end = 0;
  };

  int dimension = 0;
  std::vector<Run> runs = {};  ///< Along it, to be held side by side. None stands for everything.
  bool is_zeroed = false;      ///< It is a term of a sum to which another process adds it.

  /// For a weight `[..., outputs, inputs]` that is split so, that of its bias `[..., outputs]`.
  Split of_bias(int weight_rank) const;
  Shape held_shape(Shape whole) const;
};

/// A module's request for a parameter.
struct ParameterInfo {
  std::string name;
  Shape shape;
  Initial initial;
  ParameterRole role = ParameterRole::exact;
  Split split = {};  ///< The shape is that of the whole, and the source gives only this.
};

/// A LoRA adapter, apart from its parameters.
struct Lora {
  int64_t rank = 8;
  float alpha = 8;
  bool rank_stabilized = false;
  std::string base_name;  ///< Of the model that it was made for, if known.
  /// The Linears that it changes, such as "blocks.0.query"; and perhaps "tokens" and "output".
  std::set<std::string> layers;

  struct Size {
    int64_t rank = 0;
    float alpha = 0;
  };
  std::map<std::string, Size> own_sizes = {};  ///< Of the layers that differ from the usual.
  bool is_decomposed = false;                  ///< DoRA: each changed row has a length of its own.
  std::set<std::string> replaced = {};         ///< Parameters that it holds whole.

  Size size_of(const std::string& layer) const;
  /// The usual one, or a layer's.
  float scale(const std::string& layer = {}) const;
};

/// Gives modules their parameters by name, so that one constructor both creates and loads.
class ParameterSource {
 public:
  using Provider = std::function<Tensor(const std::string& name, const Shape&, Initial)>;
  using InformedProvider = std::function<Tensor(const ParameterInfo&)>;

  explicit ParameterSource(Provider provider);
  explicit ParameterSource(InformedProvider provider) : provider_(std::move(provider)) {}

  /// New f32 parameters that require gradients. Each depends only on the seed and its name.
  static ParameterSource random(const Device& device, uint64_t seed);

  /// The source for a part of a module: its names start with "name.".
  ParameterSource operator/(std::string_view name) const;

  NamedTensor get(std::string_view name, const Shape& shape, Initial initial,
                  ParameterRole role = ParameterRole::exact) const;
  NamedTensor get(std::string_view name, const Shape& shape, Initial initial, ParameterRole role,
                  const Split& split) const;

  /// The same source, which also tells `watcher` of each request.
  ParameterSource watched(std::function<void(const ParameterInfo&)> watcher) const;

  /// The Linears that `lora` names will then also ask for "lora_a" and "lora_b".
  ParameterSource with_adapter(Lora lora) const;
  const std::shared_ptr<const Lora>& adapter() const { return adapter_; }
  /// Whether this is the source of such a Linear, and its name.
  bool is_adapted() const;
  std::string layer_name() const;

  /// For the library's own use: a decoder then divides its layers among these processes.
  ParameterSource with_peers(std::shared_ptr<Peers> peers) const;
  const std::shared_ptr<Peers>& peers() const { return peers_; }
  /// Likewise: what lends a decoder its weights.
  ParameterSource with_store(std::shared_ptr<WeightStore> store) const;
  const std::shared_ptr<WeightStore>& store() const { return store_; }

 private:
  InformedProvider provider_;
  std::shared_ptr<const Lora> adapter_;
  std::shared_ptr<Peers> peers_;
  std::shared_ptr<WeightStore> store_;
  std::string prefix_;
};

/// Something with named parameters. Copies share them.
class Module {
 public:
  const std::vector<NamedTensor>& named_parameters() const { return parameters_; }
  std::vector<Tensor> parameters() const;
  int64_t parameter_count() const;
  /// Those that require a gradient.
  std::vector<NamedTensor> trainable_parameters() const;

 protected:
  /// Both return their argument, for use in a constructor's initializer list.
  Tensor add(NamedTensor parameter);
  template <typename Part>
  Part add(Part part) {
    for (const NamedTensor& parameter : part.named_parameters()) add(parameter);
    return part;
  }
  /// What the source's adapter has for a weight of this shape, if anything.
  LowRank add_change(const ParameterSource& source, const Shape& weight, const Split& split = {});

 private:
  std::vector<NamedTensor> parameters_;
};

struct LinearOptions {
  bool bias = true;
  float standard_deviation = 0.02F;            ///< Of new weights. New biases are 0.
  ParameterRole role = ParameterRole::matrix;  ///< Of the weight.
  Split split = {};                            ///< Likewise.
};

/// Its weight is `[outputs, inputs]`. With an adapter, the weight must be frozen. If the source
/// gives it as fp8, the layer also asks for "weight_scales", and has no gradient.
class Linear : public Module {
 public:
  Linear(const ParameterSource& source, int64_t inputs, int64_t outputs,
         const LinearOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  Tensor operator()(const Tensor& x, Activation activation) const;

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }
  ParameterRole role() const { return role_; }
  /// For each row of an fp8 weight, or absent.
  const Tensor& scales() const { return scales_; }
  /// If so, the weight and bias alone do not give the result.
  bool has_adapter() const { return change_.defined(); }
  const LowRank& change() const { return change_; }
  /// Under DoRA the weight and its change give `y`, without the bias, and this finishes it.
  bool is_decomposed() const { return magnitudes_.defined(); }
  Tensor rescaled(const Tensor& y) const;

 private:
  /// Of each row: its magnitude over its length with the change, less 1.
  Tensor gains(DType dtype) const;
  bool suits_frozen_linear(const Tensor& x) const;

  ParameterRole role_;
  Tensor weight_;
  Tensor scales_;
  Tensor bias_;
  LowRank change_;
  Tensor magnitudes_;
  Tensor row_squares_;  // Of the weight alone.
  Tensor fixed_gains_;  // Unless the adapter is trained.
};

class Embedding : public Module {
 public:
  Embedding(const ParameterSource& source, int64_t count, int64_t width,
            float standard_deviation = 0.02F);

  Tensor operator()(const Tensor& ids) const;

  const Tensor& weight() const { return weight_; }

 private:
  Tensor weight_;
  LowRank change_;
};

struct LayerNormOptions {
  bool bias = true;
  float epsilon = 1e-5F;
};

class LayerNorm : public Module {
 public:
  LayerNorm(const ParameterSource& source, int64_t width, const LayerNormOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  /// Of `x` plus a residual, which may be absent.
  NormalisedSum operator()(const Tensor& x, const Tensor& residual) const;

 private:
  Tensor weight_;
  Tensor bias_;
  float epsilon_;
};

class RmsNorm : public Module {
 public:
  RmsNorm(const ParameterSource& source, int64_t width, float epsilon = 1e-6F);

  Tensor operator()(const Tensor& x) const;
  /// Of `x` plus a residual, which may be absent.
  NormalisedSum operator()(const Tensor& x, const Tensor& residual) const;

  const Tensor& weight() const { return weight_; }
  float epsilon() const { return epsilon_; }

 private:
  Tensor weight_;
  float epsilon_;
};

}  // namespace ingot
