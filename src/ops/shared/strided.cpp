#include "ops/shared/strided.h"

#include <algorithm>

namespace ingot {
namespace {

/// The fewest dimensions, but at least four, that describe every view.
Shape collapse(const std::vector<View>& views) {
  const Shape& shape = views[0].shape;
  Shape collapsed;
  int previous = 0;
  for (int i = 0; i < views[0].rank(); ++i) {
    if (shape[i] == 1) continue;
    const bool continues = !collapsed.empty() && std::ranges::all_of(views, [&](const View& view) {
      return view.strides[previous] == view.strides[i] * shape[i];
    });
    if (continues) {
      collapsed.back() *= shape[i];
    } else {
      collapsed.push_back(shape[i]);
    }
    previous = i;
  }
  while (collapsed.size() < 4) collapsed.insert(collapsed.begin(), 1);
  return collapsed;
}

}  // namespace

void launch_strided(std::vector<View> views,
                    const std::function<Launch(const std::vector<View>&, int64_t)>& plan_part) {
  if (views[0].element_count() == 0) return;
  const Shape shape = collapse(views);
  for (View& view : views) view = view.reshape(shape);

  if (shape.size() > 4) {
    for (int64_t i = 0; i < shape[0]; ++i) {
      std::vector<View> inner = views;
      for (View& view : inner) view = view.select(0, i);
      launch_strided(std::move(inner), plan_part);
    }
    return;
  }
  launch_in_parts(views[0].device, shape, [&](const Part& part) {
    std::vector<View> parts = views;
    for (View& view : parts) {
      for (int axis = 0; axis < 4; ++axis) view = view.slice(axis, part[axis]);
    }
    const int64_t row_count = part[0].size() * part[1].size() * part[2].size();
    return plan_part(parts, groups_for_packs(row_count, part[3].size()));
  });
}

}  // namespace ingot
