#include "kernels/copy.h"

#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "kernels/copy_flat.h"
#include "kernels/copy_ids.h"
#include "kernels/fill.h"
#include "ops/quantized/quantized.h"
#include "ops/shared/checks.h"
#include "ops/shared/row_strategy.h"
#include "ops/shared/strided.h"

namespace ingot {
namespace {

void copy_flat(const View& destination, const View& source) {
  const Device& device = source.device;
  launch_in_parts(device, source.shape, [&](const Part& part) {
    const View x = source.slice(0, part[0]);
    const View y = destination.slice(0, part[0]);
    const bool by_vectors = device.info().has_vector_access && has_aligned_rows({x, y});
    return plan(device, kernels::copy_flat, {u32(x.shape[0]), x, y},
                groups_for_packs(1, x.shape[0]), {by_vectors, 1});
  });
}

void copy_view(const View& destination, const View& source) {
  if (source.dtype == DType::u8 || destination.dtype == DType::u8) {
    fail("u8 tensors serve only as masks, and cannot be copied");
  }
  for (const View& view : {source, destination}) refuse_quantized("copy", Tensor(view));
  const auto is_flat = [](const View& view) {
    return view.dtype == DType::f32 && view.is_contiguous();
  };
  if (is_flat(source) && is_flat(destination)) {
    const Shape flat{source.element_count()};
    return copy_flat(destination.reshape(flat), source.reshape(flat));
  }
  const auto& kernel = is_floating(source.dtype) ? kernels::copy : kernels::copy_ids;
  launch_strided({source, destination}, [&](const std::vector<View>& parts, int64_t group_count) {
    const View& x = parts[0];
    const View& y = parts[1];
    return plan(y.device, kernel, {four(y.shape), four(x.strides), four(y.strides), x, y},
                group_count);
  });
}

Tensor copy_as(const Tensor& x, DType dtype) {
  Tensor y = Tensor::empty(x.device(), x.shape(), dtype);
  copy_view(y.view(), x.view());
  record(y, {x}, [from = x.dtype()](const Tensor& dy) { return Gradients{cast(dy, from)}; });
  return y;
}

}  // namespace

Tensor full(const Device& device, Shape shape, float value, DType dtype) {
  Tensor y = Tensor::empty(device, std::move(shape), dtype);
  // Ids have no kernel of their own, but their zero has the bits of f32's.
  if (value != 0 || dtype != DType::i32) require_floating("full", y);
  View flat = y.view().reshape({y.element_count()});
  if (dtype == DType::i32) flat.dtype = DType::f32;
  launch_in_parts(device, flat.shape, [&](const Part& part) {
    return plan(device, kernels::fill, {u32(part[0].size()), value, flat.slice(0, part[0])},
                groups_for_packs(1, part[0].size()));
  });
  return y;
}

Tensor zeros(const Device& device, Shape shape, DType dtype) {
  return full(device, std::move(shape), 0, dtype);
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_quantized(x.dtype()) && is_floating(dtype)) return unpack(x, dtype);
  if (!is_floating(x.dtype()) || !is_floating(dtype)) {
    fail("cast: cannot convert {} to {}", to_string(x.dtype()), to_string(dtype));
  }
  return copy_as(x, dtype);
}

Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : copy_as(x, x.dtype()); }

void copy_into(const Tensor& destination, const Tensor& source) {
  require_same_device("copy_into", destination, {source});
  const View& to = destination.view();
  if (is_floating(to.dtype) != is_floating(source.dtype()) ||
      broadcast_shapes("copy_into", to.shape, source.shape()) != to.shape) {
    fail("copy_into: cannot copy {} {} into {} {}", to_string(source.dtype()),
         to_string(source.shape()), to_string(to.dtype), to_string(to.shape));
  }
  for (int i = 0; i < to.rank(); ++i) {
    if (to.shape[i] > 1 && to.strides[i] == 0 && to.element_count() > 0) {
      fail("copy_into: the destination is a broadcast view");
    }
  }
  // A kernel never reads the buffer that it writes.
  const bool shares_memory = source.view().block == to.block;
  const Tensor from = shares_memory ? copy_as(source.detach(), source.dtype()) : source;
  copy_view(to, from.view().broadcast(to.shape));
}

Tensor concatenate(const std::vector<Tensor>& parts, int dimension) {
  if (parts.empty()) fail("concatenate: needs at least one tensor");
  const Tensor& first = parts[0];
  const int along = resolve_dimension("concatenate", first.shape(), dimension);
  std::vector<Range> ranges;
  Shape shape = first.shape();
  int64_t end = 0;
  for (const Tensor& part : parts) {
    require_same_device("concatenate", first, {part});
    if (part.rank() == first.rank()) shape[along] = part.size(along);
    if (part.shape() != shape || part.dtype() != first.dtype()) {
      fail("concatenate: cannot join {} {} and {} {} along dimension {}", to_string(first.dtype()),
           to_string(first.shape()), to_string(part.dtype()), to_string(part.shape()), along);
    }
    ranges.push_back({end, end + shape[along]});
    end += shape[along];
  }
  shape[along] = end;

  Tensor y = Tensor::empty(first.device(), shape, first.dtype());
  for (size_t i = 0; i < parts.size(); ++i) {
    copy_view(y.view().slice(along, ranges[i]), parts[i].view());
  }
  record(y, parts, [along, ranges](const Tensor& dy) {
    Gradients gradients;
    for (const Range& range : ranges) gradients.emplace_back(dy.view().slice(along, range));
    return gradients;
  });
  return y;
}

}  // namespace ingot
