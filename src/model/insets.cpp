#include "model/insets.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "model/decoder.h"

namespace ingot {
namespace {

void write_rows(std::span<const Stretch> stretches, const TokenTraits& traits) {
  const Tensor rows = reshape(traits.rows, {-1, traits.rows.size(-1)});
  copy_into(rows, zeros(rows.device(), {}, rows.dtype()));
  std::vector<float> is_text(rows.size(0), 1);
  for (const auto& [insets, past, length, first_row] : stretches) {
    if (insets == nullptr) continue;
    for (const Insets::Run& run : insets->runs()) {
      const int64_t begin = std::max(run.first, past);
      const int64_t count = std::min(run.end(), past + length) - begin;
      if (count <= 0) continue;
      const Tensor own =
          slice(insets->rows_of(run), 0, begin - run.first, begin - run.first + count);
      const int64_t row = first_row + begin - past;
      copy_into(slice(slice(rows, 0, row, row + count), 1, 0, own.size(1)), own);
      std::fill_n(&is_text[row], count, 0);
    }
  }
  traits.is_text.write_floats(is_text);
}

void write_axes(std::span<const Stretch> stretches, const Tensor& axes) {
  const int64_t plane = axes.size(-2) * axes.size(-1);
  const Insets plain;
  std::vector<int32_t> words(axes.element_count());
  for (const auto& [insets, past, length, first_row] : stretches) {
    for (int64_t i = 0; i < length; ++i) {
      int64_t place = (first_row + i) / plane * 3 * plane + (first_row + i) % plane;
      for (const int32_t position : (insets != nullptr ? *insets : plain).axes_of(past + i))
        words[std::exchange(place, place + plane)] = position;
    }
  }
  axes.write_ids(words);
}

void write_reach(std::span<const Stretch> stretches, bool sees_all, const Tensor& reach) {
  std::vector<int32_t> words(reach.element_count());
  for (const auto& [insets, past, length, first_row] : stretches) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t ahead = insets != nullptr ? insets->ahead_of(past + i) : 0;
      words[2 * (first_row + i)] = static_cast<int32_t>(past + i);
      words[2 * (first_row + i) + 1] = static_cast<int32_t>(sees_all ? length - 1 - i : ahead);
    }
  }
  reach.write_ids(words);
}

}  // namespace

std::string with_percepts(std::string prompt, std::span<const Percept> percepts) {
  if (std::ranges::none_of(
          percepts, [&](const Percept& it) { return prompt.find(it.mark) != std::string::npos; })) {
    std::string start;
    for (const Percept& it : percepts) start += it.opening + it.text + it.closing;
    return start + prompt;
  }
  for (size_t done = 0; const Percept& it : percepts) {
    const size_t found = prompt.find(it.mark, done);
    if (found == std::string::npos)
      fail("the prompt needs {} once for each picture or sound, or else not at all", it.mark);
    prompt.replace(found, it.mark.size(), it.text);
    done = found + it.text.size();
  }
  return prompt;
}

Insets::Insets(std::span<const int32_t> ids, std::vector<Percept> percepts)
    : percepts_(std::move(percepts)), rows_(percepts_.size()) {
  int64_t token = 0;
  int64_t row_count = 0;
  for (size_t i = 0; i < percepts_.size(); ++i) {
    const Percept& percept = percepts_[i];
    row_count += percept.row_count;
    for (int64_t row = 0; row < percept.row_count && token < std::ssize(ids); ++token) {
      if (ids[token] != percept.placeholder) continue;
      if (row == 0 || runs_.back().end() != token) runs_.push_back({token, 0, i, row});
      ++runs_.back().count;
      ++row;
    }
  }
  int64_t placed_count = 0;
  for (const Run& run : runs_) placed_count += run.count;
  const int64_t count = std::ranges::count_if(ids, [&](int32_t id) {
    return std::ranges::count(percepts_, id, &Percept::placeholder) > 0;
  });
  if (count != row_count || placed_count != row_count)
    fail(
        "the prompt has {} placeholders for {} rows of pictures and sounds, or has them in another "
        "order",
        count, row_count);
}

int64_t Insets::depth_within(int64_t past, int64_t end) const {
  int64_t depth = 0;
  for (const Run& run : runs_) {
    if (run.first < end && run.end() > past) depth = std::max(depth, percepts_[run.percept].depth);
  }
  return depth;
}

void Insets::disguise(std::span<int32_t> ids) const {
  for (const Run& run : runs_) {
    const auto& hash = percepts_[run.percept].hash;
    for (int64_t i = 0; i < run.count; ++i)
      ids[run.first + i] = static_cast<int32_t>(hash[i % hash.size()] | 0x80000000);
  }
}

int64_t Insets::uncut_end(int64_t end) const {
  const auto cut = std::ranges::find_if(runs_, [&](const Run& run) {
    return percepts_[run.percept].grid_width > 0 && run.first < end && end < run.end();
  });
  return cut != runs_.end() ? cut->first : end;
}

void Insets::hold_from(int64_t past) {
  std::vector<Tensor> held(rows_.size());
  for (const Run& run : runs_) {
    if (run.end() <= past) continue;
    Tensor& rows = rows_[run.percept];
    if (!rows.defined()) rows = percepts_[run.percept].rows();
    held[run.percept] = rows;
  }
  rows_ = std::move(held);
}

Tensor Insets::rows_of(const Run& run) const {
  return slice(rows_[run.percept], 0, run.first_row, run.first_row + run.count);
}

std::array<int32_t, 3> Insets::axes_of(int64_t token) const {
  const auto position = [](int64_t value) { return static_cast<int32_t>(value); };
  int64_t saved = 0;
  for (const Run& run : runs_) {
    const int64_t width = percepts_[run.percept].grid_width;
    if (token < run.first || width == 0) continue;
    const int64_t start = run.first - saved;
    const int64_t row = token - run.first;
    if (row < run.count)
      return {position(start), position(start + row / width), position(start + row % width)};
    saved += run.count - std::max(width, run.count / width);
  }
  return {position(token - saved), position(token - saved), position(token - saved)};
}

int32_t Insets::ahead_of(int64_t token) const {
  for (const Run& run : runs_) {
    if (percepts_[run.percept].grid_width > 0 && run.first <= token && token < run.end())
      return static_cast<int32_t>(run.end() - 1 - token);
  }
  return 0;
}

TokenTraits make_traits(const Model& model, const Shape& shape, DType dtype, int64_t depth) {
  const auto with = [&](int from_end, int64_t size, DType type) {
    Shape longer = shape;
    longer.insert(longer.end() - from_end, size);
    return Tensor::empty(model.device(), longer, type);
  };
  TokenTraits traits;
  if (model.config().extras.is_encoder || (depth > 0 && model.decoder().sees_pictures()))
    traits.reach = with(0, 2, DType::i32);
  if (depth == 0) return traits;
  if (model.decoder().has_axes()) traits.axes = with(2, 3, DType::i32);
  traits.rows = with(0, depth * model.config().width, dtype);
  traits.is_text = with(0, 1, dtype);
  return traits;
}

void write_traits(const Model& model, std::span<const Stretch> stretches,
                  const TokenTraits& traits) {
  if (traits.rows.defined()) write_rows(stretches, traits);
  if (traits.axes.defined()) write_axes(stretches, traits.axes);
  if (traits.reach.defined())
    write_reach(stretches, model.config().extras.is_encoder, traits.reach);
}

}  // namespace ingot
