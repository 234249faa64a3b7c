#include "generate/pass_rows.h"

#include <bit>
#include <cstring>

#include "ops/shared/launch.h"

namespace ingot {

int64_t padded_row_count(int64_t count) {
  if (count <= max_fused_rows) return count;
  return count <= 64 ? std::bit_ceil(u32(count)) : divide_up(count, 64) * 64;
}

std::vector<int32_t> PassRows::words(std::span<const SequenceRun> runs,
                                     std::span<const int32_t> last_outputs) const {
  std::vector<int32_t> result(word_count());
  const auto put = [&](int64_t place, const auto& value) {
    std::memcpy(&result[place], &value, sizeof value);
  };
  std::fill_n(result.begin() + 2 * count, count, static_cast<int32_t>(last_outputs.size() - 1));
  if (run_count > std::ssize(runs)) {
    put(runs_start() + std::ssize(runs) * run_words,
        StateRun{u32(used_count), u32(count - used_count)});
  }

  for (int64_t i = 0; i < std::ssize(runs); ++i) {
    const SequenceRun& run = runs[i];
    const int64_t first = first_rows[i];
    const auto length = std::ssize(run.ids);
    for (int64_t j = 0; j < length; ++j) {
      result[first + j] =
          run.ids[j] == SequenceRun::drawn_token ? -1 - last_outputs[run.sequence] : run.ids[j];
      result[count + first + j] = static_cast<int32_t>(run.past + j);
      result[2 * count + first + j] = run.sequence;
      if (has_head)
        result[next_ids_start() + first + j] = j + 1 < length ? run.ids[j + 1] : run.next_id;
    }
    for (int64_t j = 0; j < std::ssize(run.draws); ++j) {
      const auto output = static_cast<int64_t>(first_outputs[i]) + j;
      const int64_t row = first + length - std::ssize(run.draws) + j;
      result[output_rows_start() + output] = static_cast<int32_t>(row);
      put(draws_start() + output * draw_words, run.draws[j]);
      if (!has_head) continue;
      result[next_ids_start() + row] = static_cast<int32_t>(-1 - output);
      Draw guess = run.draws[j];
      guess.is_wanted = run.wants_guess;
      ++guess.number;
      put(guess_draws_start() + output * draw_words, guess);
    }
    if (run_count > 0) {
      put(runs_start() + i * run_words,
          StateRun{u32(first), u32(length), u32(run.source), u32(run.destination)});
    }
  }
  if (adapter_tile_count == 0) return result;

  std::vector<int32_t> adapters(count);
  for (size_t i = 0; i < runs.size(); ++i)
    std::fill_n(&adapters[first_rows[i]], runs[i].ids.size(), runs[i].adapter);
  std::ranges::copy(adapter_tiles(adapters, adapter_tile_count), &result[tiles_start()]);
  return result;
}

}  // namespace ingot
