#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/adapter.h"
#include "ops/low_rank/chosen_adapters.h"

namespace ingot {

/// Adapters among which each row of a step chooses, by a number from 1. Each layer of the decoder
/// has a stack on its own device, in which all adapters have the largest rank, by zeros.
class AdapterBank {
 public:
  /// For layers that share their input.
  struct Found {
    AdapterStack stack;
    std::vector<StackedFactors> layers;
  };

  /// `adapters` fit `model`, and have those names.
  AdapterBank(const Model& model, std::vector<std::string> names,
              std::span<const HostAdapter> adapters);

  /// Whether a bank can hold such an adapter.
  static bool takes(const Lora& lora, const AdapterSites& sites);
  /// The first adapter becomes that of `model` as it is now, which has the layers and ranks that it
  /// had. Both are on one device.
  void follow(const Model& model) const;

  const std::vector<std::string>& names() const { return names_; }
  /// 0 for an empty name. Throws for one that is not known.
  static int32_t number_of(const AdapterBank* bank, const std::string& name);
  /// Of an adapter's weights and scale.
  uint64_t checksum_of(int32_t number) const { return checksums_.at(number - 1); }

  /// Nothing if no adapter changes any of them.
  std::optional<Found> find(std::span<const Linear> layers) const;
  size_t bytes_on(const Device& device) const;

 private:
  struct Entry {
    size_t stack = 0;
    StackedFactors factors;
  };

  void add_stack(std::span<const ParameterInfo> weights, const Device& device, DType dtype,
                 std::span<const HostAdapter> adapters);

  std::vector<std::string> names_;
  std::vector<uint64_t> checksums_;
  int64_t rank_ = 0;
  std::vector<Tensor> stacks_;
  std::map<std::string, Entry> entries_;  // By the name of the weight.
};

}  // namespace ingot
