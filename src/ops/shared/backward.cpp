// Here rather than with the rest of Tensor, because it needs ops.

#include "ops/shared/backward.h"

#include "core/tape.h"
#include "ingot/ops.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {

void Tensor::backward() const {
  if (element_count() != 1) fail("backward: expected one element, got {}", to_string(shape()));
  if (!requires_grad()) {
    fail("backward: this tensor depends on no parameter, or was computed under NoGrad");
  }
  propagate(*this, full(device(), shape(), 1, dtype()), operator+);
}

View take_gradient_rows(const Tensor& x) {
  View taken;
  if (const Tensor gradient = take_gradient(x); gradient.defined()) taken = gradient.view();
  if (!taken.present()) return {};
  const bool is_own = taken.block.use_count() == 1 && taken.is_contiguous();
  if (is_own) return taken.reshape(row_shape(taken.shape));
  const View copy = View::allocate(taken.device, taken.shape, taken.dtype);
  copy_into(Tensor(copy), Tensor(taken));
  return copy.reshape(row_shape(copy.shape));
}

Tensor gradient_by_bands(const Tensor& place, const View& outline,
                         const std::function<Tensor(Range rows)>& sums_of) {
  constexpr int64_t band_elements = int64_t{1} << 25;
  const int64_t row_count = outline.shape[0];
  const int64_t step = divide_up(band_elements, std::max<int64_t>(outline.shape[1], 1));
  if (row_count <= step) return cast(sums_of({0, row_count}), outline.dtype);

  const View earlier = take_gradient_rows(place);
  const View whole =
      earlier.present() ? earlier : View::allocate(outline.device, outline.shape, outline.dtype);
  for (int64_t first = 0; first < row_count; first += step) {
    const Range rows{first, std::min(first + step, row_count)};
    const Tensor band(whole.slice(0, rows));
    copy_into(band, earlier.present() ? band + cast(sums_of(rows), outline.dtype) : sums_of(rows));
  }
  return Tensor(whole);
}

Tensor place_on_tape(const Tensor& x) {
  Tensor place{View{}};
  place.tape_node() = x.tape_node();
  return place;
}

}  // namespace ingot
