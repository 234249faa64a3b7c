#include "model/stored_parameter.h"

#include <algorithm>
#include <future>
#include <thread>

namespace ingot {
namespace {

// Where a word has neighbours in a column, so many rows fill a line of the cache.
constexpr int64_t band_rows = 128;

/// Calls `task` with each number below `count`, on every core.
void for_each_number(int64_t count, const std::function<void(int64_t)>& task) {
  const int64_t share_count = std::clamp<int64_t>(std::thread::hardware_concurrency(), 1, count);
  std::vector<std::future<void>> shares;
  shares.reserve(share_count);
  for (int64_t first = 0; first < share_count; ++first) {
    shares.push_back(std::async([&, first] {
      for (int64_t number = first; number < count; number += share_count) task(number);
    }));
  }
  for (std::future<void>& share : shares) share.get();
}

}  // namespace

StoredParameter StoredParameter::unpacked(DType wanted) const {
  const StoredTensor& first = slabs.front();
  if (std::ranges::none_of(slabs, [](const StoredTensor& it) { return it.unpack != nullptr; }))
    return *this;
  const DType own = first.dtype().value();
  const DType type = wanted == own || is_floating(wanted) ? wanted : DType::f32;
  const int64_t width = first.shape.back();
  // Of a tensor that several parameters share, only this one's rows are unpacked.
  const bool picks_rows = arrangement.share && arrangement.step == 1 && shape.back() == width;
  const auto stored_row = [&](int64_t row) {
    return picks_rows ? arrangement.share(row) / width : row;
  };
  const Shape& held = picks_rows ? shape : first.shape;
  std::vector<std::shared_ptr<HostTensor>> tensors;
  tensors.reserve(slabs.size());
  for (const StoredTensor& slab : slabs) {
    tensors.push_back(std::make_shared<HostTensor>(slab.unpack ? HostTensor::zeros(type, held)
                                                               : convert(slab, type)));
  }
  const int64_t row_count = element_count(held) / width;
  const int64_t band_count = (row_count + band_rows - 1) / band_rows;
  for_each_number(std::ssize(slabs) * band_count, [&](int64_t number) {
    const int64_t slab = number / band_count;
    if (!slabs[slab].unpack) return;
    const int64_t end = std::min((number % band_count + 1) * band_rows, row_count);
    for (int64_t row = number % band_count * band_rows, count = 0; row < end; row += count) {
      for (count = 1; row + count < end && stored_row(row + count) == stored_row(row) + count;)
        ++count;
      slabs[slab].unpack(stored_row(row), count, type,
                         &tensors[slab]->bytes[size_of(type, row * width)]);
    }
  });

  StoredParameter result{
      {}, shape, picks_rows ? Arrangement() : arrangement, {tensors.begin(), tensors.end()}};
  for (const auto& tensor : tensors) result.slabs.push_back(tensor->stored());
  return result;
}

DType StoredParameter::dtype() const {
  // The short blocks of q8_0 add next to no error to that of the longer ones.
  const DType stored = *slabs.front().dtype();
  if (arrangement.suits(stored)) return stored;
  return is_quantized(stored) && arrangement.values == Arrangement::Values::same ? DType::q8_0
                                                                                 : DType::f32;
}

std::vector<Range> StoredParameter::pieces(int64_t piece_elements) const {
  if (arrangement.is_transposed || shape.size() == 1) return {{0, shape[0]}};
  // An even number of rows starts nearly every piece on a 32-bit word, where writing is faster.
  const int64_t row_length = element_count(shape) / shape[0];
  const int64_t step = std::max<int64_t>(piece_elements / row_length / 2, 1) * 2;
  std::vector<Range> ranges;
  for (int64_t first = 0; first < shape[0]; first += step) {
    ranges.push_back({first, std::min(first + step, shape[0])});
  }
  return ranges;
}

std::vector<Bytes> StoredParameter::in_place(Range rows) const {
  if (arrangement.is_transposed || arrangement.rows || arrangement.column_runs ||
      arrangement.share || arrangement.values != Arrangement::Values::same) {
    return {};
  }
  const size_t row_bytes = slabs.front().bytes.size() * slabs.size() / shape[0];
  if (slabs.size() == 1)
    return {slabs.front().bytes.subspan(rows.begin * row_bytes, rows.size() * row_bytes)};
  std::vector<Bytes> parts;
  // Each has to start on a 32-bit word.
  for (int64_t row = rows.begin; row < rows.end && row_bytes % 4 == 0; ++row)
    parts.push_back(slabs[row].bytes);
  return parts;
}

HostTensor StoredParameter::read(Range rows, DType wanted) const {
  const StoredTensor& first = slabs.front();
  if (arrangement.share)
    return convert(arrangement.take_share(first, shape, rows).stored(), wanted);
  if (arrangement.is_transposed) return convert(first, wanted, shape.size() == 2);
  const size_t row_bytes = first.bytes.size() * slabs.size() / shape[0];
  StoredTensor part{first.type, shape};
  part.shape[0] = rows.size();
  std::vector<std::byte> gathered;
  if (slabs.size() == 1 && !arrangement.rows) {
    part.bytes = first.bytes.subspan(rows.begin * row_bytes, rows.size() * row_bytes);
  } else {
    gathered.reserve(rows.size() * row_bytes);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const Bytes bytes = slabs.size() > 1
                              ? slabs[row].bytes
                              : first.bytes.subspan(arrangement.rows(row) * row_bytes, row_bytes);
      gathered.insert(gathered.end(), bytes.begin(), bytes.end());
    }
    part.bytes = gathered;
  }
  const bool is_direct =
      arrangement.suits(wanted) && (!is_quantized(wanted) || wanted == first.dtype());
  HostTensor result = convert(part, is_direct ? wanted : DType::f32);
  arrangement.restore_rows(result);
  if (is_direct) return result;
  return convert(result.stored(), wanted);
}

}  // namespace ingot
