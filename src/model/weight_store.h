#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "ingot/storage.h"
#include "model/holding.h"
#include "ops/collective/reducer.h"

namespace ingot {

/// Keeps a model's trained weights in pieces, each in one process or in the host's memory, and
/// lends them to its passes.
///
/// The matrices of every second layer share one set of places. While a layer is at work, forwards
/// or backwards, the weights of the next arrive in the other set, and the gradients of the last one
/// leave. All other parameters have a place of their own.
class WeightStore {
 public:
  WeightStore(Storage storage, DType dtype);

  /// Keeps this process's pieces of a parameter, and returns the place for a model to use.
  Tensor take(const ParameterInfo& info, const Tensor& whole);

  const Storage& storage() const { return storage_; }
  /// Null for a parameter that is frozen.
  const Holding* find(const std::string& name) const;
  /// Of the places and the pieces on this device.
  size_t memory_bytes() const;

  /// Each pass starts so, and then reaches each layer before it uses that one's weights.
  void start_pass();
  void reach(size_t layer, bool is_backward);
  /// Adds what gradients the places have to those of the pieces.
  void finish_backward(bool is_last);
  /// Brings the pieces' values to the places that are not shared.
  void refresh();
  /// Replaces f32 values with their sums over the processes.
  void sum(const Tensor& x);
  /// After a capture that failed.
  void forget_pass();

 private:
  struct Parameter {
    Holding pieces;
    Tensor place;
    std::optional<size_t> stage;  ///< The number of its layer, among those that share places.

    /// Of each piece, in a tensor of the whole's shape.
    std::vector<Tensor> rows_in(const Tensor& whole) const;
  };

  /// What has started, and is not yet finished.
  struct Traffic {
    std::vector<Transfer> transfers;
    std::vector<Held> arrivals;
    std::vector<std::pair<Tensor, Tensor>> gradients;  ///< A piece, and what is summed for it.
  };

  Held make_piece(const Tensor& rows, bool is_streamed);
  Tensor shared_place(size_t stage, const Tensor& whole, DType dtype);
  void fetch(std::optional<size_t> stage);
  void send_gradient(const Parameter& parameter);
  void start_traffic();
  void finish_traffic();
  void queue(const char* name, const std::vector<Transfer>& transfers,
             std::function<void(Reducer&)> work);

  Storage storage_;
  DType dtype_;
  int rank_;
  std::vector<Parameter> parameters_;
  std::vector<int64_t> loads_;                                  // Of each process, in elements.
  std::map<size_t, size_t> stages_;                             // By layer.
  std::array<std::vector<std::pair<View, size_t>>, 2> places_;  // Each with its latest stage.
  std::shared_ptr<Reducer> reducer_;

  std::optional<size_t> current_;
  std::array<std::optional<size_t>, 2> fetched_;  // The stage in each set of places.
  Traffic traffic_;
};

}  // namespace ingot
