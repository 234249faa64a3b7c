#include "generate/runner.h"

#include <bit>
#include <cstring>

#include "core/dtype.h"
#include "core/runtime.h"
#include "ingot/autograd.h"
#include "model/adapter_bank.h"
#include "model/decoder.h"
#include "model/insets.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// Up to this many rows of a sequence each attend on their own, which needs nothing from the host
// and so can be captured. The CPU captures little, and gains sooner from sharing the reading.
constexpr int64_t max_short_run = 64;
constexpr int64_t max_short_run_on_host = 8;

/// Of the first layer that attends; the others' differ little.
CachedHeads usual_heads(const Model& model, CacheType cache) {
  const int64_t process_count = model.decoder().peers() ? model.decoder().peers()->count() : 1;
  for (const StateSpec& state : model.decoder().states()) {
    if (const auto* tokens = std::get_if<TokenState>(&state)) {
      return {divide_up(model.config().head_count, process_count), tokens->key_head_count,
              tokens->head_size, element_of(model.dtype(), cache)};
    }
  }
  return {1, 1, 1};
}

/// As the largest matrix of the layers would have it.
int64_t exact_rows_of(const Model& model) {
  Tensor largest = model.decoder().output_weight();
  int64_t most = 0;
  for (size_t i = 0; const auto& [name, tensor] : model.named_parameters()) {
    const ParameterRole role = model.decoder().declarations()[i++].role;
    if (tensor.dtype() == DType::fp8) return 0;
    if (tensor.device() != model.device()) continue;
    if (role != ParameterRole::matrix || tensor.element_count() <= most) continue;
    largest = tensor;
    most = tensor.element_count();
  }
  return max_exact_rows(largest, model.dtype());
}

int64_t percept_depth_of(const SequenceRun& run) {
  return run.insets != nullptr ? run.insets->depth_within(run.past, run.past + std::ssize(run.ids))
                               : 0;
}

std::vector<Stretch> stretches_of(std::span<const SequenceRun> runs, const PassRows& rows) {
  std::vector<Stretch> stretches;
  for (const SequenceRun& run : runs)
    stretches.push_back(
        {run.insets, run.past, std::ssize(run.ids), rows.first_rows[stretches.size()]});
  return stretches;
}

Tensor row_of(const Tensor& matrix, int64_t row) { return Tensor(matrix.view().select(0, row)); }

Reading start_reading(const Device& device, const Binding& binding) {
  return device.runtime().backend().start_reading(binding.buffer(), binding.offset_bytes,
                                                  binding.size_bytes);
}

// Beside the products, queueing takes no time on the CPU.
int64_t most_captured_rows(const Device& device, int64_t max_draws) {
  return device.info().is_host ? 1 : padded_row_count(std::max(max_draws, 2 * max_short_run));
}

std::function<std::vector<int32_t>()> start_reading_ids(const Tensor& ids) {
  return [reading = start_reading(ids.device(), ids.view().binding())] {
    const std::vector<std::byte> bytes = reading();
    std::vector<int32_t> values(bytes.size() / sizeof(int32_t));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  };
}

}  // namespace

// Longer passes fill a large GPU better; shorter ones need less memory and finish sooner, which
// keeps a desktop's watchdog quiet and other replies moving.
int64_t Runner::usual_step_rows(const Model& model, size_t cap_bytes) {
  const DeviceInfo& info = model.device().info();
  if (model.decoder().is_spread())
    return spread_step_rows(model.config(), model.device(), cap_bytes);
  if (cap_bytes > 0 || info.is_host || info.fastest_dtype() == DType::f32 ||
      info.compute_units < 100) {
    return modest_step_rows;
  }
  return info.cuda_capability > 0 && info.memory_bytes >= size_t{40} << 30 ? 8192 : 2048;
}

// Each pass fetches the experts that the host has, so a longer one is worth a layer or two of room.
int64_t Runner::spread_step_rows(const ModelConfig& config, const Device& device,
                                 size_t cap_bytes) {
  const size_t room_bytes = cap_bytes > 0 ? cap_bytes : device.info().memory_bytes;
  const bool fetches = config.extras.expert_count > 0 && !device.info().is_host;
  return fetches && room_bytes >= size_t{6} << 30 ? 2048 : modest_step_rows;
}

// For each row, a few tensors of the widest layer; and for each draw, its logits twice, as drawing
// copies them. The graphs' pool holds blocks of several sizes.
size_t Runner::working_bytes(const ModelConfig& config, const Device& device, DType dtype,
                             const Options& options) {
  const ModelExtras& extras = config.extras;
  const int64_t row_width =
      12 * config.width + 4 * config.inner_width() +
      extras.chosen_expert_count * (2 * config.width + 3 * extras.expert_width);
  const int64_t captured_rows = most_captured_rows(device, options.max_draws);
  constexpr size_t library_bytes = size_t{256} << 20;
  return library_bytes + 2 * size_of(dtype, (options.sizes.step_rows + captured_rows) * row_width) +
         size_of(DType::f32, (4 * captured_rows + 3 * options.max_draws) * config.vocabulary_size);
}

Runner::Runner(Model model, const Options& options, const std::optional<Tuning>& tuning)
    : model_(std::move(model)),
      options_{fitted(model_, options.cache, options.sizes), options.max_draws,
               options.choice_count, options.cache},
      layout_(model_.decoder().states(), options_.sizes),
      max_captured_rows_(most_captured_rows(model_.device(), options.max_draws)),
      tuning_(tuning.value_or(Tuning{usual_heads(model_, options.cache), exact_rows_of(model_)})),
      last_outputs_(options.sizes.sequence_count + 1) {
  require_decoder(model_.config());
  model_.decoder().require_whole("generation");
  const Device& device = model_.device();
  const StateSizes& sizes = options_.sizes;
  const auto ids = [&](Shape shape) { return Tensor::empty(device, std::move(shape), DType::i32); };
  const Shape table_shape{sizes.sequence_count + 1, divide_up(sizes.context, page_length)};
  tables_.resize(layout_.pools.size());
  for (std::vector<Tensor>& copies : tables_) {
    for (const Device& each : model_.decoder().devices())
      copies.push_back(zeros(each, table_shape, DType::i32));
  }
  states_ = allocate_state(model_, options.cache, layout_, tables_);
  PassRows largest = captured_rows({std::max(options.max_draws, max_captured_rows_)});
  largest.count = std::max(sizes.step_rows, largest.count);
  largest.adapter_tile_count = adapter_tile_count(largest.count);
  largest.run_count = sizes.sequence_count + 1;
  inputs_ = ids({largest.word_count()});
  if (model_.decoder().has_axes()) axes_ = ids({3 * largest.count});
  sampling_ = {.counts = ids({sizes.sequence_count, options.choice_count}),
               .masks = ids({sizes.sequence_count, divide_up(options.choice_count, 32)}),
               .tokens = ids({largest.output_count})};
  if (largest.has_head) guesses_ = ids({largest.output_count});
  if (peers() != nullptr)
    peers()->tell([&] { return packet(Cue::open_runner).put(options_, tuning_); });
}

Runner::~Runner() {
  if (peers() != nullptr) peers()->tell_if_in_step(packet(Cue::close_runner));
}

Peers* Runner::peers() const { return model_.decoder().peers().get(); }

Packet Runner::packet(Cue cue) const { return Packet().put(cue, std::bit_cast<Id>(this)); }

void Runner::set_counts(int32_t sequence, std::span<const int32_t> counts) const {
  row_of(sampling_.counts, sequence).write_ids(counts);
}

void Runner::set_mask(int32_t sequence, std::span<const uint32_t> mask) {
  // Within a string it seldom changes, and the device would wait for each copy.
  if (std::ranges::equal(masks_[sequence], mask)) return;
  masks_[sequence].assign(mask.begin(), mask.end());
  row_of(sampling_.masks, sequence).write_bytes(std::as_bytes(mask));
}

PassRows Runner::captured_rows(const PassShape& shape) const {
  PassRows rows{shape};
  rows.is_captured = true;
  rows.has_head = model_.decoder().has_multi_token_head();
  rows.output_count = shape.count;
  if (layout_.slot_count > 0)
    rows.run_count = std::min(shape.count, options_.sizes.sequence_count + 1);
  return rows;
}

int64_t Runner::adapter_tile_count(int64_t row_count) const {
  const AdapterBank* bank = model_.adapter_bank();
  if (bank == nullptr) return 0;
  return most_adapter_tiles(
      row_count, std::min<int64_t>(std::ssize(bank->names()), options_.sizes.sequence_count));
}

int64_t Runner::split_count(KeyCounts keys) const {
  const Device& device = model_.device();
  return is_invariant(device) ? 1 : cache_split_count(device, tuning_.usual_heads, keys);
}

PassRows Runner::lay_out(std::span<const SequenceRun> runs) const {
  const Device& device = model_.device();
  const auto is_long = [&](const SequenceRun& run) {
    return !is_invariant(device) &&
           std::ssize(run.ids) > (device.info().is_host ? max_short_run_on_host : max_short_run);
  };
  PassShape shape;
  KeyCounts keys;
  int64_t percept_depth = 0;
  for (const SequenceRun& run : runs) {
    shape.has_axes |= run.insets != nullptr && axes_.defined();
    percept_depth = std::max(percept_depth, percept_depth_of(run));
    shape.count += std::ssize(run.ids);
    shape.has_masks |= std::ranges::any_of(run.draws, &Draw::is_masked);
    shape.guesses |= run.wants_guess;
    if (!is_long(run)) keys.add(std::ssize(run.ids), run.past + std::ssize(run.ids));
  }
  shape.split_count = split_count(keys);
  const bool is_captured =
      keys.row_count == shape.count && shape.count <= max_captured_rows_ && percept_depth == 0;
  if (is_captured) shape.count = padded_row_count(shape.count);
  // A gate rounds otherwise beside adapters, which must not depend on the other rows.
  if (is_invariant(device) || std::ranges::any_of(runs, &SequenceRun::adapter))
    shape.adapter_tile_count = adapter_tile_count(shape.count);

  PassRows rows = captured_rows(shape);
  rows.is_captured = is_captured;
  rows.percept_depth = percept_depth;
  rows.first_rows.resize(runs.size());
  for (const bool wants_long : {false, true}) {
    for (size_t i = 0; i < runs.size(); ++i) {
      if (is_long(runs[i]) != wants_long) continue;
      const auto length = std::ssize(runs[i].ids);
      if (wants_long) rows.long_runs.push_back({rows.used_count, length, runs[i].past});
      if (percept_depth_of(runs[i]) > 0)
        rows.picture_runs.push_back({rows.used_count, length, runs[i].past});
      rows.first_rows[i] = std::exchange(rows.used_count, rows.used_count + length);
    }
  }
  size_t draw_count = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    const size_t first_drawing_row = rows.first_rows[i] + runs[i].ids.size() - runs[i].draws.size();
    rows.first_outputs.push_back(is_captured ? first_drawing_row : draw_count);
    draw_count += runs[i].draws.size();
  }
  if (is_captured) return rows;
  rows.drops_rows = !rows.has_head && !is_invariant(device) && !model_.decoder().hands_over() &&
                    !model_.decoder().is_spread() && rows.adapter_tile_count == 0 &&
                    percept_depth == 0;
  rows.output_count = static_cast<int64_t>(draw_count);
  if (rows.run_count > 0) rows.run_count = std::ssize(runs);
  return rows;
}

void Runner::write_inputs(std::span<const SequenceRun> runs, const PassRows& rows) const {
  for (const SequenceRun& run : runs) {
    for (const auto& [pool, first_page, numbers] : run.new_pages) {
      const auto begin = static_cast<int64_t>(first_page);
      for (const Tensor& table : tables_[pool])
        slice(row_of(table, run.sequence), 0, begin, begin + std::ssize(numbers))
            .write_ids(numbers);
    }
  }
  slice(inputs_, 0, 0, rows.word_count()).write_ids(rows.words(runs, last_outputs_));
}

TokenTraits Runner::traits_for(const PassRows& rows) const {
  if (rows.percept_depth > 0)
    return make_traits(model_, {1, rows.count}, dtype_for(rows.count), rows.percept_depth);
  if (!rows.has_axes) return {};
  return {.axes = reshape(slice(axes_, 0, 0, 3 * rows.count), {3, 1, -1})};
}

Tensor Runner::words(int64_t start, int64_t count, int64_t width) const {
  return reshape(slice(inputs_, 0, start, start + count * width), {count, width});
}

DType Runner::dtype_for(int64_t row_count) const {
  return row_count <= tuning_.max_exact_rows ? DType::f32 : model_.dtype();
}

Tensor Runner::output_logits(const PassRows& rows, const Tensor& hidden_states) const {
  const Tensor all = row_of(hidden_states, 0);
  if (rows.is_captured) return model_.logits(all);
  const Tensor chosen = row_of(words(rows.output_rows_start(), 1, rows.output_count), 0);
  return model_.logits(
      cast(rows.drops_rows ? all : embedding(all, chosen), dtype_for(rows.output_count)));
}

void Runner::draw(const Tensor& logits, int64_t draws_start, const Tensor& tokens) const {
  sample_tokens(
      slice(logits, 1, 0, options_.choice_count),
      {words(draws_start, logits.size(0), draw_words), sampling_.counts, sampling_.masks, tokens});
}

Tensor Runner::queue(const PassRows& rows, const TokenTraits& traits) const {
  const NoGrad no_grad;
  CachePass pass{.states = states_,
                 .element = element_of(model_.dtype(), options_.cache),
                 .places = {.places = words(rows.count, 2, rows.count),
                            .runs = words(rows.runs_start(), rows.run_count, run_words),
                            .long_runs = rows.long_runs,
                            .split_count = rows.split_count},
                 .dtype = dtype_for(rows.count),
                 .kept_rows = rows.drops_rows
                                  ? words(rows.output_rows_start(), 1, rows.kept_count())
                                  : Tensor()};
  pass.picture_runs = rows.picture_runs;
  if (rows.adapter_tile_count > 0) {
    pass.adapters = model_.adapter_bank();
    pass.adapter_tiles = words(rows.tiles_start(), rows.adapter_tile_count, adapter_tile_words);
  }
  const Tensor positions = row_of(pass.places.places, 0);
  const Tensor hidden =
      model_.hidden_states(feed_tokens(words(0, 1, rows.count), sampling_.tokens),
                           {.positions = positions, .cache = &pass, .traits = traits});
  Tensor logits;
  if (rows.output_count > 0) {
    logits = output_logits(rows, hidden);
    if (rows.has_masks && rows.is_captured) {
      model_.device().runtime().submit({.name = "set_masks",
                                        .call = [this](Backend&) { (*set_masks_)(); },
                                        .is_interlude = true});
    } else if (rows.has_masks) {
      (*set_masks_)();
    }
    draw(logits, rows.draws_start(), sampling_.tokens);
    if (peers() != nullptr) peers()->broadcast(sampling_.tokens);
  }
  if (!rows.has_head) return logits;

  // The head reads every token, so that its own keys are there whenever it is asked.
  FusedPass fused(pass);
  const Tensor ahead = model_.decoder().look_ahead(
      hidden, feed_tokens(words(rows.next_ids_start(), 1, rows.count), sampling_.tokens), positions,
      fused);
  if (rows.guesses) draw(output_logits(rows, ahead), rows.guess_draws_start(), guesses_);
  return logits;
}

PassResults Runner::run(std::span<const SequenceRun> runs, const std::function<void()>& set_masks) {
  const Device& device = model_.device();
  if (peers() != nullptr) {
    peers()->tell([&] {
      Packet step = packet(Cue::step);
      put_runs(step, runs);
      return step;
    });
  }
  const Peers::Commitment commitment(peers());
  const PassRows rows = lay_out(runs);
  write_inputs(runs, rows);
  const TokenTraits traits = traits_for(rows);
  if (rows.has_axes || rows.percept_depth > 0)
    write_traits(model_, stretches_of(runs, rows), traits);
  set_masks_ = &set_masks;
  if (rows.is_captured) captured(rows).graph.replay();
  const Tensor fresh = rows.is_captured ? Tensor() : queue(rows, traits);
  const LogitRows logits = rows.is_captured ? captured(rows).logits : LogitRows(fresh);

  PassResults results{rows.first_outputs, start_reading_ids(sampling_.tokens)};
  if (rows.guesses) results.guesses = start_reading_ids(guesses_);
  for (size_t i = 0; i < runs.size(); ++i) {
    const size_t first = rows.first_outputs[i];
    last_outputs_[runs[i].sequence] = static_cast<int32_t>(first);
    for (size_t output = first; runs[i].wants_logits && output < first + runs[i].draws.size();
         ++output) {
      Binding row = logits.first;
      row.offset_bytes += output * logits.stride_bytes;
      results.logits[output] = [reading = start_reading(device, row), dtype = row.dtype] {
        const std::vector<std::byte> bytes = reading();
        std::vector<float> values(bytes.size() / size_of(dtype));
        widen(dtype, bytes.data(), values.data(), values.size());
        return values;
      };
    }
  }
  return results;
}

Runner::LogitRows::LogitRows(const Tensor& logits) {
  if (!logits.defined()) return;
  first = logits.view().select(0, 0).binding();
  stride_bytes = size_of(logits.dtype(), logits.view().strides[0]);
}

}  // namespace ingot
