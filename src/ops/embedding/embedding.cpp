#include "kernels/embedding.h"

#include "ingot/autograd.h"
#include "kernels/constants/embedding.h"
#include "ops/quantized/quantized.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/backward.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

constexpr int64_t strip_columns = slang::embedding::search_threads * pack_size;

// One group adds up all of a token's gradients in a segment, so a frequent token makes it slow.
// Segments shorten that, and each costs a table of partial sums; these bound both.
constexpr int64_t shortest_segment = 256;
constexpr int64_t partial_table_floats = int64_t{1} << 21;

kernels::TablePart table_part(const Shape& table, Range rows) {
  return {.first_row = u32(rows.begin),
          .row_count = u32(rows.size()),
          .vocabulary_size = u32(table[0]),
          .width = u32(table[1])};
}

/// A tied table already has a gradient at its `place` on the tape, of which few rows then change.
Tensor table_gradient(const Tensor& place, const Shape& table, const View& ids, const View& dy) {
  const Device& device = dy.device;
  const int64_t token_count = ids.shape[0];
  const int64_t affordable = partial_table_floats / std::max<int64_t>(element_count(table), 1);
  const int64_t wanted_length = divide_up(token_count, std::max<int64_t>(affordable, 1));
  const int64_t segment_length =
      std::min(std::max(wanted_length, shortest_segment), rows_per_binding(device, table[1]));

  const int64_t segment_count = divide_up(token_count, segment_length);
  const auto sums_of = [&](Range rows, const View& earlier = {}) {
    const Shape shape{segment_count, rows.size(), table[1]};
    const View tables =
        earlier.present() ? earlier.reshape(shape) : View::allocate(device, shape, DType::f32);
    launch_in_parts(device, {segment_count, rows.size()}, [&](const Part& part) {
      const Range tokens = elements_of(part[0], segment_length, token_count);
      return plan(device, kernels::look_up_backward,
                  {.part = table_part({rows.size(), table[1]},
                                      {rows.begin + part[1].begin, rows.begin + part[1].end}),
                   .token_count = u32(tokens.size()),
                   .segment_length = u32(segment_length),
                   .accumulates = earlier.present(),
                   .ids = ids.slice(0, tokens),
                   .dy = dy.slice(0, tokens),
                   .tables = tables.slice(0, part[0]).slice(1, part[1])},
                  part[0].size() * part[1].size() * divide_up(table[1], strip_columns));
    });
    return sum_to(Tensor(tables), {rows.size(), table[1]}, dy.dtype);
  };
  if (dy.dtype != DType::f32)
    return gradient_by_bands(place, View::outline(device, table, dy.dtype), sums_of);
  return sums_of({0, table[0]}, segment_count == 1 ? take_gradient_rows(place) : View{});
}

}  // namespace

Tensor embedding(const Tensor& table, const Tensor& ids) {
  if (!is_quantized(table.dtype())) require_floating("embedding", table);
  require_ids("embedding", ids);
  require_same_device("embedding", table, {ids});
  if (table.rank() != 2)
    fail("embedding: the table must be a matrix, got {}", to_string(table.shape()));
  if (is_quantized(table.dtype())) return quantized_embedding(table, ids);

  const Device& device = table.device();
  const View rows = as_rows(table);
  const View tokens = as_flat(ids);
  const View y = View::allocate(device, {tokens.shape[0], rows.shape[1]}, rows.dtype);
  launch_in_parts(device, {tokens.shape[0], rows.shape[0]}, [&](const Part& part) {
    return plan(device, kernels::look_up,
                {.part = table_part(rows.shape, part[1]),
                 .token_count = u32(part[0].size()),
                 .ids = tokens.slice(0, part[0]),
                 .table = rows.slice(0, part[1]),
                 .y = y.slice(0, part[0])},
                groups_for_packs(part[0].size(), rows.shape[1]));
  });

  Shape shape = ids.shape();
  shape.push_back(rows.shape[1]);
  Tensor output(y.reshape(shape));
  record(output, {table},
         [tokens, place = place_on_tape(table), table_shape = table.shape()](const Tensor& dy) {
           return Gradients{table_gradient(place, table_shape, tokens, as_rows(dy))};
         });
  return output;
}

}  // namespace ingot
