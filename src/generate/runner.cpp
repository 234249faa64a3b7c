#include "generate/runner.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "core/dtype.h"
#include "core/error.h"
#include "core/runtime.h"
#include "ingot/autograd.h"
#include "model/decoder.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// Up to this many rows of a sequence each attend on their own, which needs nothing from the host
// and so can be captured. The CPU captures little, and gains sooner from sharing the reading.
constexpr int64_t max_short_run = 64;
constexpr int64_t max_short_run_on_host = 8;

constexpr int64_t run_words = sizeof(StateRun) / sizeof(int32_t);

int bits_of(const Model& model, CacheType cache) {
  if (cache == CacheType::q8) return 8;
  return cache == CacheType::automatic && model.dtype() == DType::f32 ? 32 : 16;
}

/// The 32-bit words of a token's or a sequence's slot, in whole vectors.
int64_t slot_words(const StateSpec& state, int bits) {
  if (const auto* tokens = std::get_if<TokenState>(&state)) {
    return cache_slot_words(
        {.key_head_count = tokens->key_head_count, .head_size = tokens->head_size, .bits = bits});
  }
  return std::max<int64_t>(divide_up(std::get<SequenceState>(state).float_count, 4), 1) * 4;
}

/// How many slots of one kind the device can bind for each layer.
template <typename Kind>
int64_t most_slots(const Model& model, CacheType cache) {
  int64_t widest = 1;
  for (const StateSpec& state : model.decoder().states()) {
    if (std::holds_alternative<Kind>(state))
      widest = std::max(widest, slot_words(state, bits_of(model, cache)));
  }
  const DeviceInfo& info = model.device().info();
  return static_cast<int64_t>(std::min(info.max_binding_bytes, info.max_buffer_bytes) /
                              size_of(DType::i32, widest));
}

Runner::Options fitted(const Model& model, Runner::Options options) {
  StateSizes& sizes = options.sizes;
  const std::string& device = model.device().name();
  if (sizes.context < 1 || sizes.context > model.config().context) {
    fail("a context of {} tokens does not fit the model's of {}", sizes.context,
         model.config().context);
  }
  if (const int64_t most = Runner::most_pages(model, options.cache); sizes.page_count > most) {
    fail("{} can hold a KV cache of {} tokens for this model, not {}. Use a smaller --context.",
         device, most * page_length, sizes.page_count * page_length);
  }
  // One slot takes what padding writes, and a sequence that resumes needs a second.
  const int64_t most = most_slots<SequenceState>(model, options.cache) - 2;
  if (sizes.sequence_count > most) {
    fail("{} can hold the state of {} sequences of this model, not {}", device,
         std::max<int64_t>(most, 0), sizes.sequence_count);
  }
  sizes.snapshot_count = std::min(sizes.snapshot_count, most + 1 - sizes.sequence_count);
  return options;
}

/// A GPU captures a pass for each count, so there are few of them.
int64_t padded_row_count(int64_t count) {
  if (count <= max_fused_rows) return count;
  return count <= 64 ? std::bit_ceil(u32(count)) : divide_up(count, 64) * 64;
}

Tensor row_of(const Tensor& matrix, int64_t row) { return Tensor(matrix.view().select(0, row)); }

Reading start_reading(const Device& device, const Binding& binding) {
  return device.runtime().backend().start_reading(binding.buffer(), binding.offset_bytes,
                                                  binding.size_bytes);
}

}  // namespace

/// Where the runs of a pass lie. A captured pass has rows of padding, which belong to one more
/// sequence, all of which is page 0 and slot 0; and every row of it has an output.
struct Runner::Rows {
  bool is_captured = false;
  int64_t count = 0;
  int64_t used_count = 0;
  int64_t run_count = 0;
  int64_t output_count = 0;
  int64_t split_count = 1;
  std::vector<int64_t> first_rows = {};  ///< For each run, as are the outputs.
  std::vector<size_t> first_outputs = {};
  std::vector<LongRun> long_runs = {};

  // Among the inputs: each row's id, position and sequence; each output's row, and its draw; the
  // runs.
  int64_t output_rows_start() const { return 3 * count; }
  int64_t draws_start() const { return output_rows_start() + output_count; }
  int64_t runs_start() const { return draws_start() + output_count * draw_words; }
  int64_t word_count() const { return runs_start() + run_count * run_words; }
};

int64_t Runner::most_pages(const Model& model, CacheType cache) {
  return most_slots<TokenState>(model, cache) / page_length - 1;
}

// Longer passes fill a large GPU better; shorter ones need less memory and finish sooner, which
// keeps a desktop's watchdog quiet and other replies moving.
int64_t Runner::usual_step_rows(const Device& device) {
  const DeviceInfo& info = device.info();
  return !info.is_host && info.fastest_dtype() != DType::f32 && info.compute_units >= 100 ? 2048
                                                                                          : 512;
}

Runner::Runner(Model model, const Options& options)
    : model_(std::move(model)),
      options_(fitted(model_, options)),
      layout_(model_.decoder().states(), options_.sizes),
      // Beside the products, queueing takes no time on the CPU.
      max_captured_rows_(model_.device().info().is_host
                             ? 1
                             : padded_row_count(std::max(options.max_draws, 2 * max_short_run))),
      last_outputs_(options.sizes.sequence_count) {
  const Device& device = model_.device();
  const StateSizes& sizes = options_.sizes;
  const auto ids = [&](Shape shape) { return Tensor::empty(device, std::move(shape), DType::i32); };
  while (tables_.size() < layout_.pools.size()) {
    tables_.push_back(zeros(
        device, {sizes.sequence_count + 1, divide_up(sizes.context, page_length)}, DType::i32));
  }
  for (const StateSpec& state : model_.decoder().states()) {
    PagedCache& own = states_.emplace_back();
    if (std::holds_alternative<std::monostate>(state)) continue;
    const int64_t words = slot_words(state, bits_of(model_, options.cache));
    if (const auto* tokens = std::get_if<TokenState>(&state)) {
      const size_t pool = layout_.pool_of(tokens->window);
      own = {ids({(layout_.pools[pool].page_count + 1) * page_length, words}), tables_[pool]};
    } else {
      own.slots = Tensor::empty(device, {layout_.slot_count + 1, words});
    }
  }
  const Rows largest{.count = std::max(sizes.step_rows, max_captured_rows_),
                     .run_count = sizes.sequence_count + 1,
                     .output_count = std::max(options.max_draws, max_captured_rows_)};
  inputs_ = ids({largest.word_count()});
  sampling_ = {.counts = ids({sizes.sequence_count, options.choice_count}),
               .masks = ids({sizes.sequence_count, divide_up(options.choice_count, 32)}),
               .tokens = ids({largest.output_count})};
}

void Runner::set_counts(int32_t sequence, std::span<const int32_t> counts) const {
  row_of(sampling_.counts, sequence).write_ids(counts);
}

void Runner::set_mask(int32_t sequence, std::span<const uint32_t> mask) const {
  row_of(sampling_.masks, sequence).write_bytes(std::as_bytes(mask));
}

Runner::Rows Runner::lay_out(std::span<const SequenceRun> runs) const {
  const Device& device = model_.device();
  const auto is_long = [&](const SequenceRun& run) {
    return std::ssize(run.ids) > (device.info().is_host ? max_short_run_on_host : max_short_run);
  };
  Rows rows{.first_rows = std::vector<int64_t>(runs.size())};
  int64_t longest = 0;
  for (const bool wants_long : {false, true}) {
    for (size_t i = 0; i < runs.size(); ++i) {
      if (is_long(runs[i]) != wants_long) continue;
      const auto length = std::ssize(runs[i].ids);
      if (wants_long) rows.long_runs.push_back({rows.used_count, length, runs[i].past});
      if (!wants_long) longest = std::max(longest, runs[i].past + length);
      rows.first_rows[i] = std::exchange(rows.used_count, rows.used_count + length);
    }
  }

  rows.is_captured = rows.long_runs.empty() && rows.used_count <= max_captured_rows_;
  rows.count = rows.is_captured ? padded_row_count(rows.used_count) : rows.used_count;
  for (size_t i = 0; i < runs.size(); ++i) {
    const size_t first_drawing_row = rows.first_rows[i] + runs[i].ids.size() - runs[i].draws.size();
    rows.first_outputs.push_back(rows.is_captured ? first_drawing_row : rows.output_count);
    rows.output_count += std::ssize(runs[i].draws);
  }
  if (rows.is_captured) rows.output_count = rows.count;
  if (layout_.slot_count > 0) {
    rows.run_count = rows.is_captured ? std::min(rows.count, options_.sizes.sequence_count + 1)
                                      : std::ssize(runs);
  }
  const int64_t short_count =
      rows.long_runs.empty() ? rows.count : rows.long_runs.front().first_row;
  if (short_count > 0)
    rows.split_count = cache_split_count(device, short_count * model_.config().head_count, longest);
  return rows;
}

void Runner::write_inputs(std::span<const SequenceRun> runs, const Rows& rows) const {
  std::vector<int32_t> words(rows.word_count());
  const auto put = [&](int64_t place, const auto& value) {
    std::memcpy(&words[place], &value, sizeof value);
  };
  std::fill_n(words.begin() + 2 * rows.count, rows.count,
              static_cast<int32_t>(options_.sizes.sequence_count));
  for (int64_t i = 0; i < rows.output_count; ++i) put(rows.draws_start() + i * draw_words, Draw{});
  if (rows.run_count > std::ssize(runs)) {
    put(rows.runs_start() + std::ssize(runs) * run_words,
        StateRun{u32(rows.used_count), u32(rows.count - rows.used_count)});
  }

  for (int64_t i = 0; i < std::ssize(runs); ++i) {
    const SequenceRun& run = runs[i];
    const int64_t first = rows.first_rows[i];
    const auto length = std::ssize(run.ids);
    for (int64_t j = 0; j < length; ++j) {
      words[first + j] =
          run.ids[j] == SequenceRun::drawn_token ? -1 - last_outputs_[run.sequence] : run.ids[j];
      words[rows.count + first + j] = static_cast<int32_t>(run.past + j);
      words[2 * rows.count + first + j] = run.sequence;
    }
    for (int64_t j = 0; j < std::ssize(run.draws); ++j) {
      const auto output = static_cast<int64_t>(rows.first_outputs[i]) + j;
      words[rows.output_rows_start() + output] =
          static_cast<int32_t>(first + length - std::ssize(run.draws) + j);
      put(rows.draws_start() + output * draw_words, run.draws[j]);
    }
    if (rows.run_count > 0) {
      put(rows.runs_start() + i * run_words,
          StateRun{u32(first), u32(length), u32(run.source), u32(run.destination)});
    }
    for (const auto& [pool, first_page, numbers] : run.new_pages) {
      const auto begin = static_cast<int64_t>(first_page);
      slice(row_of(tables_[pool], run.sequence), 0, begin, begin + std::ssize(numbers))
          .write_ids(numbers);
    }
  }
  slice(inputs_, 0, 0, std::ssize(words)).write_ids(words);
}

Tensor Runner::queue(const Rows& rows) const {
  const NoGrad no_grad;
  const auto words = [&](int64_t start, int64_t count, int64_t width) {
    return reshape(slice(inputs_, 0, start, start + count * width), {count, width});
  };
  // A few rows cost only the reading of the weights, so they may as well be exact.
  const auto dtype_for = [&](int64_t count) {
    return count <= max_fused_rows ? DType::f32 : model_.dtype();
  };
  const CachePass pass{.states = states_,
                       .bits = bits_of(model_, options_.cache),
                       .places = {.places = words(rows.count, 2, rows.count),
                                  .runs = words(rows.runs_start(), rows.run_count, run_words),
                                  .long_runs = rows.long_runs,
                                  .split_count = rows.split_count},
                       .dtype = dtype_for(rows.count)};
  Tensor hidden =
      row_of(model_.hidden_states(feed_tokens(words(0, 1, rows.count), sampling_.tokens),
                                  {.positions = row_of(pass.places.places, 0), .cache = &pass}),
             0);
  if (rows.output_count == 0) return {};
  if (!rows.is_captured) {
    hidden =
        cast(embedding(hidden, row_of(words(rows.output_rows_start(), 1, rows.output_count), 0)),
             dtype_for(rows.output_count));
  }
  Tensor logits = model_.logits(hidden);
  SamplingTensors sampling = sampling_;
  sampling.draws = words(rows.draws_start(), rows.output_count, draw_words);
  sample_tokens(slice(logits, 1, 0, options_.choice_count), sampling);
  return logits;
}

const Runner::Captured& Runner::captured(const Rows& rows) {
  const std::pair key{rows.count, rows.split_count};
  if (const auto found = graphs_.find(key); found != graphs_.end()) return found->second;
  Tensor logits;
  const auto work = [&] { logits = queue(rows); };
  const Graph graph = graphs_.empty() ? Graph::capture(model_.device(), work)
                                      : graphs_.begin()->second.graph.capture_beside(work);
  return graphs_.emplace(key, Captured{graph, LogitRows(logits)}).first->second;
}

PassResults Runner::run(std::span<const SequenceRun> runs) {
  const Device& device = model_.device();
  const Rows rows = lay_out(runs);
  write_inputs(runs, rows);
  if (rows.is_captured) captured(rows).graph.replay();
  const Tensor fresh = rows.is_captured ? Tensor() : queue(rows);
  const LogitRows logits = rows.is_captured ? captured(rows).logits : LogitRows(fresh);

  PassResults results{rows.first_outputs,
                      [reading = start_reading(device, sampling_.tokens.view().binding())] {
                        const std::vector<std::byte> bytes = reading();
                        std::vector<int32_t> tokens(bytes.size() / sizeof(int32_t));
                        std::memcpy(tokens.data(), bytes.data(), bytes.size());
                        return tokens;
                      }};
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
