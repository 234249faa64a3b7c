#include "array.h"

#include <algorithm>
#include <cmath>

#include "core/philox.h"

namespace ingot::testing {

double Array::at(const Shape& index) const {
  int64_t flat = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    flat = flat * shape[i] + (shape[i] == 1 ? 0 : index[index.size() - shape.size() + i]);
  }
  return values.at(flat);
}

Array tabulate(const Shape& shape, const std::function<double(const Shape&)>& value_at) {
  Array result(shape);
  Shape index(shape.size(), 0);
  for (double& value : result.values) {
    value = value_at(index);
    for (size_t i = shape.size(); i-- > 0;) {
      index[i] = (index[i] + 1) % shape[i];
      if (index[i] != 0) break;
    }
  }
  return result;
}

Array map(const Array& x, const std::function<double(double)>& function) {
  Array result = x;
  for (double& value : result.values) value = function(value);
  return result;
}

Array map_rows(const Array& x, const std::function<void(std::span<double>, int64_t)>& change) {
  Array result = x;
  const int64_t width = x.shape.back();
  for (int64_t first = 0; first < x.size(); first += width) {
    change(std::span(result.values).subspan(first, width), first / width);
  }
  return result;
}

double log_sum_exp(std::span<const double> row) {
  const double largest = std::ranges::max(row);
  if (std::isinf(largest)) return largest;
  double sum = 0;
  for (const double value : row) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

std::vector<int32_t> packed_positions(const std::vector<int32_t>& lengths, int64_t count) {
  std::vector<int32_t> positions;
  for (size_t example = 0; !lengths.empty() && std::ssize(positions) < count; ++example) {
    for (int32_t i = 0; i < lengths[example % lengths.size()] && std::ssize(positions) < count;
         ++i) {
      positions.push_back(i);
    }
  }
  return positions;
}

double dropout_factor(uint64_t seed, uint32_t stream, double probability, int64_t row,
                      int64_t index) {
  if (probability == 0) return 1;
  const PhiloxWords words =
      philox(seed, {static_cast<uint32_t>(index / 8), static_cast<uint32_t>(row), stream, 0});
  const double threshold = std::round(probability * 65536);
  const uint32_t draw = words[index % 8 / 2] >> (index % 2 * 16) & 0xFFFF;
  return draw < threshold ? 0 : 65536 / (65536 - threshold);
}

}  // namespace ingot::testing
