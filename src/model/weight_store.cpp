#include "model/weight_store.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "core/tape.h"
#include "model/placement.h"
#include "ops/optimize/optimize.h"
#include "ops/shared/backward.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// Larger pieces need more room on the device as their moments pass through it.
constexpr int64_t usual_piece_elements = int64_t{1} << 25;

bool is_large(ParameterRole role) {
  return role != ParameterRole::exact && role != ParameterRole::filter;
}

/// Muon needs each matrix whole. Cuts fall between the blocks of coded moments, so that a
/// checkpoint does not depend on them.
std::vector<Range> cut(const ParameterInfo& info, int64_t process_count) {
  const int64_t row_count = info.shape[0];
  if (!is_large(info.role) || info.role == ParameterRole::matrix) return {{0, row_count}};
  const int64_t size = element_count(info.shape);
  const int64_t count = std::max(process_count, divide_up(size, usual_piece_elements));
  const int64_t unit =
      optimize::code_block / std::gcd<int64_t>(optimize::code_block, size / row_count);
  const int64_t step = divide_up(divide_up(row_count, count), unit) * unit;
  std::vector<Range> rows;
  for (int64_t first = 0; first < row_count; first += step)
    rows.push_back({first, std::min(first + step, row_count)});
  return rows;
}

Tensor copy_of(const Tensor& x, DType dtype) {
  Tensor copy = Tensor::empty(x.device(), x.shape(), dtype);
  copy_into(copy, x);
  return copy;
}

size_t bytes_here(const View& view) {
  return view.present() ? size_of(view.dtype, view.element_count()) : 0;
}

}  // namespace

WeightStore::WeightStore(Storage storage, DType dtype)
    : storage_(std::move(storage)),
      dtype_(dtype),
      rank_(storage_.group ? storage_.group->place().rank : 0),
      loads_(storage_.group ? storage_.group->place().size : 1) {
  if (storage_.group && storage_.streaming == Streaming::weights)
    fail("weights can be sharded or streamed, but not both. Use --stream state.");
}

Tensor WeightStore::take(const ParameterInfo& info, const Tensor& whole) {
  Parameter& parameter = parameters_.emplace_back(Parameter{.pieces = {info.name}});
  const std::optional<size_t> layer = layer_of_parameter(info.name, SIZE_MAX);
  if (layer && is_large(info.role) && storage_.is_partial())
    parameter.stage = stages_.try_emplace(*layer, stages_.size()).first->second;
  for (const Range rows : cut(info, std::ssize(loads_))) {
    parameter.pieces.parts.push_back(
        make_piece(Tensor(whole.view().slice(0, rows)), parameter.stage && !storage_.group));
  }
  // Weights travel between processes in the type that the products take.
  const bool narrows = storage_.group && is_large(info.role) && whole.dtype() == DType::f32;
  const DType dtype = narrows ? dtype_ : whole.dtype();
  parameter.place =
      parameter.stage ? shared_place(*parameter.stage, whole, dtype) : cast(whole.detach(), dtype);
  return parameter.place.require_grad();
}

Held WeightStore::make_piece(const Tensor& rows, bool is_streamed) {
  const auto lightest = std::ranges::min_element(loads_);
  *lightest += rows.element_count();
  Held piece{Tensor(View::outline(rows.device(), rows.shape(), rows.dtype())),
             static_cast<int>(lightest - loads_.begin())};
  if (is_streamed) {
    piece.home = std::make_shared<HostCopy>();
    piece.home->start_saving(rows.view());
  } else if (piece.owner == rank_) {
    piece.tensor = storage_.group ? copy_of(rows, rows.dtype()) : rows;
  }
  piece.tensor.require_grad();
  return piece;
}

Tensor WeightStore::shared_place(size_t stage, const Tensor& whole, DType dtype) {
  auto& places = places_[stage % 2];
  for (auto& [view, latest] : places) {
    if (view.shape == whole.shape() && view.dtype == dtype && std::exchange(latest, stage) != stage)
      return Tensor(view);
  }
  return Tensor(
      places.emplace_back(View::allocate(whole.device(), whole.shape(), dtype), stage).first);
}

const Holding* WeightStore::find(const std::string& name) const {
  const auto found = std::ranges::find_if(
      parameters_, [&](const Parameter& it) { return it.pieces.name == name; });
  return found != parameters_.end() ? &found->pieces : nullptr;
}

size_t WeightStore::memory_bytes() const {
  size_t total = 0;
  for (const auto& places : places_) {
    for (const auto& [view, stage] : places) total += bytes_here(view);
  }
  for (const Parameter& it : parameters_) {
    if (!it.stage) total += bytes_here(it.place.view());
    if (!storage_.group) continue;
    for (const Held& piece : it.pieces.parts) total += bytes_here(piece.tensor.view());
  }
  return total;
}

std::vector<Tensor> WeightStore::Parameter::rows_in(const Tensor& whole) const {
  std::vector<Tensor> all;
  for (Range rows; const Held& piece : pieces.parts) {
    rows = {rows.end, rows.end + piece.tensor.size(0)};
    all.emplace_back(whole.view().slice(0, rows));
  }
  return all;
}

void WeightStore::start_pass() {
  finish_traffic();
  // Another graph may have run since this was last called.
  current_.reset();
  fetched_ = {};
}

void WeightStore::reach(size_t layer, bool is_backward) {
  const auto found = stages_.find(layer);
  if (found == stages_.end() || std::exchange(current_, found->second) == found->second) return;
  const size_t stage = found->second;
  finish_traffic();
  if (fetched_[stage % 2] != stage) {
    fetch(stage);
    start_traffic();
    finish_traffic();
  }
  const size_t next = is_backward ? stage - 1 : stage + 1;
  if (next < stages_.size() && fetched_[next % 2] != next) fetch(next);
  for (const Parameter& it : parameters_) {
    if (it.stage && storage_.group) send_gradient(it);
  }
  start_traffic();
}

void WeightStore::fetch(std::optional<size_t> stage) {
  if (stage) fetched_[*stage % 2] = stage;
  for (const Parameter& it : parameters_) {
    if (it.stage != stage) continue;
    for (size_t i = 0; const Tensor& rows : it.rows_in(it.place)) {
      const Held& piece = it.pieces.parts[i++];
      if (piece.home) {
        piece.home->start_restoring(rows.view());
        traffic_.arrivals.push_back({.tensor = rows, .home = piece.home});
        continue;
      }
      if (piece.owner == rank_) copy_into(rows, piece.tensor);
      traffic_.transfers.push_back({rows.view().binding(), piece.owner});
    }
  }
}

void WeightStore::send_gradient(const Parameter& parameter) {
  if (!parameter.place.grad().defined()) return;
  const Tensor gradient =
      cast(Tensor(take_gradient_rows(parameter.place).reshape(parameter.place.shape())),
           parameter.pieces.dtype());
  for (size_t i = 0; const Tensor& rows : parameter.rows_in(gradient)) {
    const Held& piece = parameter.pieces.parts[i++];
    if (storage_.group) traffic_.transfers.push_back({rows.view().binding(), piece.owner, true});
    traffic_.gradients.emplace_back(piece.owner == rank_ ? piece.tensor : Tensor(), rows);
  }
}

// One process lets the places add up the gradients of a step's batches.
void WeightStore::finish_backward(bool is_last) {
  finish_traffic();
  if (!storage_.group && !is_last) return;
  for (const Parameter& it : parameters_) send_gradient(it);
  start_traffic();
  finish_traffic();
}

void WeightStore::refresh() {
  if (!storage_.group) return;
  fetch(std::nullopt);
  start_traffic();
  finish_traffic();
}

void WeightStore::start_traffic() {
  if (traffic_.transfers.empty()) return;
  queue("start_shards", traffic_.transfers,
        [transfers = traffic_.transfers](Reducer& it) { it.start_transfers(transfers); });
}

void WeightStore::finish_traffic() {
  const Traffic traffic = std::exchange(traffic_, {});
  if (!traffic.transfers.empty())
    queue("finish_shards", traffic.transfers, &Reducer::finish_transfers);
  for (const Held& it : traffic.arrivals) it.home->finish(it.tensor.view());
  for (const auto& [piece, rows] : traffic.gradients) {
    if (!piece.defined()) continue;
    // A copy lets go of the other processes' rows.
    Tensor& sum = piece.tape_node()->gradient;
    sum = sum.defined() ? sum + rows : storage_.group ? copy_of(rows, rows.dtype()) : rows;
  }
}

void WeightStore::sum(const Tensor& x) {
  if (!storage_.group) return;
  const Binding binding = x.view().binding();
  queue("sum_over_processes", {{binding}}, [binding](Reducer& it) { it.sum(binding); });
}

void WeightStore::queue(const char* name, const std::vector<Transfer>& transfers,
                        std::function<void(Reducer&)> work) {
  Runtime& runtime = parameters_.front().place.device().runtime();
  if (!reducer_) reducer_ = make_reducer(runtime, storage_.group);
  if (!runtime.is_capturing()) return work(*reducer_);
  Launch launch{.name = name,
                .call = [reducer = reducer_, work = std::move(work)](Backend&) { work(*reducer); },
                .is_interlude = !reducer_->is_recordable()};
  for (const Transfer& it : transfers)
    launch.arguments.push_back({.kind = Argument::Kind::output, .binding = it.tensor});
  runtime.submit(std::move(launch));
}

void WeightStore::forget_pass() {
  traffic_ = {};
  for (const Parameter& it : parameters_) {
    for (const Held& piece : it.pieces.parts) piece.tensor.clear_grad();
  }
}

ParameterSource with_storage(const ParameterSource& source, const Storage& storage, DType dtype) {
  if (storage.weights != DType::f32 && storage.weights != DType::bf16)
    fail("weights that are trained are f32 or bf16, not {}", to_string(storage.weights));
  const auto store = storage.group || storage.streaming != Streaming::nothing
                         ? std::make_shared<WeightStore>(storage, dtype)
                         : nullptr;
  if (!store && storage.weights == DType::f32) return source;
  if (source.adapter()) fail("a model with an adapter keeps what it trains whole, and in f32");
  const ParameterSource stored([=](const ParameterInfo& info) {
    Tensor given = source.get(info.name, info.shape, info.initial, info.role).tensor;
    if (!given.requires_grad()) return given;
    if (const Device& device = given.device(); !device.info().supports(storage.weights))
      fail("{} cannot store weights in {}", device.name(), to_string(storage.weights));
    const Tensor whole = cast(given.detach(), is_large(info.role) ? storage.weights : DType::f32);
    return store ? store->take(info, whole) : whole.require_grad();
  });
  return stored.with_store(store);
}

}  // namespace ingot
