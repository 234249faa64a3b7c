// Most of a model's file is weights, where a change shows nothing. So most changes go to its start,
// or give one of its JSON values another.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most_size);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most_size,
                                          unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr size_t start_bytes = 8192;

constexpr auto odd_values = std::to_array<std::string_view>(
    {"0",     "1",     "2",     "3",          "7",          "-1",
     "33",    "1000",  "65536", "2147483647", "4294967296", "9223372036854775807",
     "0.5",   "1e-40", "1e39",  "null",       "true",       "false",
     R"("")", "[]",    "[0]",   "{}"});

/// Takes the place of a scalar, or of the first in a list.
void replace_value(std::string& text, std::minstd_rand& dice) {
  const size_t colon = text.find("\":", dice() % std::min(text.size(), start_bytes));
  const size_t start = text.find_first_not_of("\": \n[", colon);
  const size_t end = text.find_first_of(",}]", start);
  if (end == std::string::npos) return;
  const size_t quote = text[start - 1] == '"' ? 1 : 0;
  text.replace(start - quote, end - start + quote, odd_values[dice() % odd_values.size()]);
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most_size, unsigned seed) {
  std::minstd_rand dice(seed);
  const size_t way = dice() % 4;
  if (way == 0 || size == 0) return LLVMFuzzerMutate(data, size, most_size);

  const std::string before(data, data + size);
  std::string text = before;
  if (way > 1) replace_value(text, dice);
  if (text != before && text.size() <= most_size) return std::ranges::copy(text, data).out - data;
  if (size <= start_bytes) return LLVMFuzzerMutate(data, size, most_size);
  LLVMFuzzerMutate(data, start_bytes, start_bytes);
  return size;
}
