// scan.slang describes the kernels and their buffers. Here a matrix is [key size, value size].

#include "kernels/cache_scan.h"
#include "kernels/constants/delta.h"
#include "kernels/scan.h"
#include "ops/cache/cache.h"
#include "ops/scan/host_matrix.h"
#include "ops/shared/functions.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

constexpr size_t chunk_length = slang::delta::chunk_length;
// More move the state between caches less often, and their own rows then fit less well.
constexpr size_t tokens_at_once = 64;

size_t key_head_of(const DeltaHeads& heads, size_t head) {
  return head / (heads.head_count / heads.key_head_count);
}

HeadMatrix zero_matrix(const DeltaHeads& heads, Scratch& scratch) {
  const HeadMatrix matrix{scratch.floats(size_t{heads.key_size} * heads.value_size), heads.key_size,
                          heads.value_size};
  std::fill_n(matrix.values, matrix.size(), 0);
  return matrix;
}

/// Writes what the state failed to predict of the value, and the output.
void advance(const HeadMatrix& state, const HeadToken& token, const float* value, float* missed,
             float* output) {
  if (token.correction == 0) {
    std::copy_n(value, state.width, missed);
  } else {
    state.weigh_rows(token.key, missed);
    for (size_t i = 0; i < state.width; ++i) missed[i] = value[i] - token.decay * missed[i];
  }
  state.blend(token.decay, token.strength, token.key, missed);
  state.weigh_rows(token.query, output);
}

template <typename Arguments>
struct Line {
  const Arguments& arguments;
  size_t number;
  Scratch& scratch;
  const DeltaHeads& heads = arguments.heads;
  size_t time = arguments.lines.time;
  size_t head = (arguments.lines.first + number) % heads.head_count;
  size_t first_row = (arguments.lines.first + number) / heads.head_count * time;

  size_t value_index(size_t step) const {
    return ((first_row + step) * heads.head_count + head) * heads.value_size;
  }
  const float* values(const Binding& x, size_t step) const {
    return load_floats(x, value_index(step), heads.value_size, scratch);
  }
  float* work(size_t step, size_t plane) const {
    return elements<float>(arguments.work) +
           ((number * time + step) * 4 + plane) * heads.value_size;
  }
  float* matrix(size_t step, size_t which) const {
    const size_t chunk = number * ((time + chunk_length - 1) / chunk_length) + step / chunk_length;
    return elements<float>(arguments.matrices) +
           (chunk * 2 + which) * heads.key_size * heads.value_size;
  }

  HeadToken token(size_t step) const {
    const size_t row = first_row + step;
    const size_t index = (row * heads.key_head_count + key_head_of(heads, head)) * heads.key_size;
    const float* gates = elements<float>(arguments.gates) + 2 * (row * heads.head_count + head);
    const bool starts = step == 0 || (arguments.lines.has_examples &&
                                      elements<int32_t>(arguments.examples)[row] == 0);
    return {load_floats(arguments.query, index, heads.key_size, scratch),
            load_floats(arguments.key, index, heads.key_size, scratch),
            starts ? 0 : std::exp(gates[0]), gates[1], heads.correction};
  }
};

}  // namespace

void run_on_host(const ScanForward& arguments, ThreadPool& threads) {
  threads.for_each(arguments.lines.count, 1, [&](size_t number, Scratch& scratch) {
    const Line<ScanForward> line{arguments, number, scratch};
    const HeadMatrix state = zero_matrix(line.heads, scratch);
    for (size_t step = 0; step < line.time; ++step) {
      const Scratch::Scope scope(scratch);
      const float* value = line.values(arguments.value, step);
      if (arguments.saves) {
        if (step % chunk_length == 0) std::copy_n(state.values, state.size(), line.matrix(step, 0));
        advance(state, line.token(step), value, line.work(step, 0), line.work(step, 1));
        std::copy_n(value, state.width, line.work(step, 2));
      } else {
        float* output = scratch.floats(state.width);
        advance(state, line.token(step), value, scratch.floats(state.width), output);
        store_floats(arguments.output, line.value_index(step), state.width, output);
      }
    }
  });
}

void run_on_host(const ScanBackward& arguments, ThreadPool& threads) {
  threads.for_each(arguments.lines.count, 1, [&](size_t number, Scratch& scratch) {
    const Line<ScanBackward> line{arguments, number, scratch};
    const HeadMatrix gradient = zero_matrix(line.heads, scratch);
    double running = 0;
    for (size_t step = line.time; step-- > 0;) {
      const Scratch::Scope scope(scratch);
      if (step + 1 == line.time || (step + 1) % chunk_length == 0) {
        std::copy_n(gradient.values, gradient.size(), line.matrix(step, 1));
      }
      const HeadToken token = line.token(step);
      const float* given = line.values(arguments.upstream, step);
      float* for_update = scratch.floats(gradient.width);
      gradient.blend(1, 1, token.query, given);
      gradient.weigh_rows(token.key, for_update);
      gradient.blend(token.decay, -token.correction * token.decay * token.strength, token.key,
                     for_update);

      const std::array planes{line.work(step, 0), line.work(step, 1), line.work(step, 2),
                              line.work(step, 3)};
      for (size_t i = 0; i < gradient.width; ++i) {
        const float for_value = token.strength * for_update[i];
        running += planes[1][i] * given[i] - planes[2][i] * for_value;
        planes[3][i] = for_update[i] * planes[0][i];
        planes[0][i] *= token.strength;
        planes[1][i] = for_value;
        planes[2][i] = 0;
      }
      if (token.decay == 0) running = 0;
      if (step % chunk_length == 0)
        running = simd::dot(gradient.values, line.matrix(step, 0), gradient.size());
      planes[2][0] = static_cast<float>(running);
    }
  });
}

void run_on_host(const ScanKeyGradients& arguments, ThreadPool& threads) {
  const size_t chunk_count = (arguments.lines.time + chunk_length - 1) / chunk_length;
  threads.for_each(arguments.lines.count * chunk_count, 1, [&](size_t task, Scratch& scratch) {
    const Line<ScanKeyGradients> line{arguments, task / chunk_count, scratch};
    const size_t first = task % chunk_count * chunk_length;
    const size_t end = std::min(first + chunk_length, line.time);
    const HeadMatrix matrix = zero_matrix(line.heads, scratch);
    const auto gradient = [&](size_t step, size_t which) {
      return elements<float>(arguments.gradients) +
             ((line.number * line.time + step) * 2 + which) * matrix.row_count;
    };
    const auto add_dots = [&](float* sums, float factor, const float* vector) {
      for (size_t i = 0; i < matrix.row_count; ++i) {
        sums[i] += factor * simd::dot(matrix.values + i * matrix.width, vector, matrix.width);
      }
    };

    std::fill(gradient(first, 0), gradient(end, 0), 0);
    std::copy_n(line.matrix(first, 0), matrix.size(), matrix.values);
    for (size_t step = first; step < end; ++step) {
      const Scratch::Scope scope(scratch);
      const HeadToken token = line.token(step);
      add_dots(gradient(step, 1), -token.correction * token.decay, line.work(step, 1));
      matrix.blend(token.decay, 1, token.key, line.work(step, 0));
      add_dots(gradient(step, 0), 1, line.values(arguments.upstream, step));
    }
    std::copy_n(line.matrix(first, 1), matrix.size(), matrix.values);
    for (size_t step = end; step-- > first;) {
      const Scratch::Scope scope(scratch);
      const HeadToken token = line.token(step);
      matrix.blend(1, 1, token.query, line.values(arguments.upstream, step));
      add_dots(gradient(step, 1), 1, line.work(step, 0));
      matrix.blend(token.decay, -token.correction * token.decay, token.key, line.work(step, 1));
    }
  });
}

void run_on_host(const ScanInCache& arguments, ThreadPool& threads) {
  const DeltaHeads& heads = arguments.heads;
  const CachedScan& shape = arguments.shape;
  const size_t key_width = size_t{heads.key_head_count} * heads.key_size;
  const bool corrects = heads.correction != 0;
  const size_t key_start = corrects ? key_width : size_t{heads.head_count} * heads.value_size;
  const size_t query_start = corrects ? 0 : key_start + key_width;
  const size_t value_start = corrects ? 2 * key_width : 0;
  threads.for_each(
      size_t{shape.run_count} * heads.head_count, 1, [&](size_t task, Scratch& scratch) {
        const StateRun& run = elements<StateRun>(arguments.runs)[task / heads.head_count];
        if (run.length == 0) return;
        const size_t head = task % heads.head_count;
        const auto in_slot = [&](size_t slot) {
          return elements<float>(arguments.states) + slot * shape.slot_floats +
                 head * heads.key_size * heads.value_size;
        };
        const HeadMatrix state{in_slot(run.destination), heads.key_size, heads.value_size};
        if (run.source == 0) {
          std::fill_n(state.values, state.size(), 0);
        } else if (run.source != run.destination) {
          std::copy_n(in_slot(run.source), state.size(), state.values);
        }
        const auto with_length = [&](size_t index, float length) {
          float* x = scratch.floats(heads.key_size);
          copy_floats(arguments.mixed, index + key_head_of(heads, head) * heads.key_size,
                      heads.key_size, x);
          if (!corrects) return x;
          const float factor = length / std::sqrt(simd::dot(x, x, heads.key_size) + shape.epsilon);
          for (size_t i = 0; i < heads.key_size; ++i) x[i] *= factor;
          return x;
        };

        const float rate = std::exp(elements<float>(arguments.log_rates)[head]);
        const float bias = elements<float>(arguments.step_biases)[head];
        const auto token_at = [&](size_t row) {
          const size_t first = row * shape.mixed_stride;
          const auto gate = [&](const Binding& x) {
            return *load_floats(x, row * shape.gate_stride + head, 1, scratch);
          };
          const float step = scalar::softplus(gate(arguments.steps) + bias);
          return HeadToken{
              with_length(first + query_start, 1 / std::sqrt(static_cast<float>(heads.key_size))),
              with_length(first + key_start, 1), std::exp(-rate * step),
              corrects ? scalar::logistic(gate(arguments.strengths)) : step, heads.correction};
        };
        std::array<HeadToken, tokens_at_once> tokens{};
        float* rows = scratch.floats(tokens.size() * state.width);
        const size_t end = size_t{run.first_row} + run.length;
        for (size_t first = run.first_row; first < end; first += tokens.size()) {
          const Scratch::Scope scope(scratch);
          const size_t count = std::min(tokens.size(), end - first);
          for (size_t i = 0; i < count; ++i) {
            tokens[i] = token_at(first + i);
            copy_floats(arguments.mixed,
                        (first + i) * shape.mixed_stride + value_start + head * state.width,
                        state.width, rows + i * state.width);
          }
          state.read(std::span(tokens).first(count), rows, scratch);
          for (size_t i = 0; i < count; ++i) {
            store_floats(arguments.output, ((first + i) * heads.head_count + head) * state.width,
                         state.width, rows + i * state.width);
          }
        }
      });
}

}  // namespace ingot::kernels
