#include <limits>

#include "kernels/embedding.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const LookUp& arguments, ThreadPool& threads) {
  const TablePart& part = arguments.part;
  const size_t width = part.width;
  threads.for_each(arguments.token_count, grain_for(width), [&](size_t token, Scratch& scratch) {
    const uint32_t id = elements<uint32_t>(arguments.ids)[token];
    float* values = scratch.floats(width);
    if (id >= part.vocabulary_size) {
      std::fill_n(values, width, std::numeric_limits<float>::quiet_NaN());
    } else if (const uint32_t row = id - part.first_row; row < part.row_count) {
      copy_floats(arguments.table, row * width, width, values);
    } else {
      return;
    }
    store_floats(arguments.y, token * width, width, values);
  });
}

void run_on_host(const LookUpBackward& arguments, ThreadPool& threads) {
  const TablePart& part = arguments.part;
  const size_t width = part.width;
  const size_t length = arguments.segment_length;
  const size_t segment_count = (arguments.token_count + length - 1) / length;
  threads.for_each(segment_count, 1, [&](size_t segment, Scratch& scratch) {
    float* table = elements<float>(arguments.tables) + segment * part.vocabulary_size * width;
    if (!arguments.accumulates) std::fill_n(table, part.row_count * width, 0.0F);
    const size_t end = std::min<size_t>(arguments.token_count, (segment + 1) * length);
    for (size_t token = segment * length; token < end; ++token) {
      const uint32_t row = elements<uint32_t>(arguments.ids)[token] - part.first_row;
      if (row >= part.row_count) continue;
      const Scratch::Scope scope(scratch);
      const float* dy = load_floats(arguments.dy, token * width, width, scratch);
      for (size_t i = 0; i < width; ++i) table[row * width + i] += dy[i];
    }
  });
}

}  // namespace ingot::kernels
