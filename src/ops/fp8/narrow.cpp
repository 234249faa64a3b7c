#include "ops/fp8/narrow.h"

#include "ingot/ops.h"
#include "kernels/narrow_tiles.h"
#include "ops/fp8/tile_edge.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

int64_t padded(int64_t count) { return divide_up(count, fp8_line_multiple) * fp8_line_multiple; }

/// What the kernels read, and the row of the result at which it goes.
struct Source {
  View x;
  View up = {};
  View dy = {};
  int64_t first_row = 0;

  int gating() const { return dy.present() ? 2 : up.present() ? 1 : 0; }
};

uint32_t stride_of(const View& matrix) { return matrix.present() ? u32(matrix.strides[0]) : 0; }

void launch_tiles(const View& x,
                  const std::function<Launch(Range rows, Range columns, int64_t tiles)>& plan) {
  const Shape tiles{divide_up(x.shape[0], fp8_tile_edge), divide_up(x.shape[1], fp8_tile_edge)};
  launch_in_parts(x.device, tiles, [&](const Part& part) {
    return plan(elements_of(part[0], fp8_tile_edge, x.shape[0]),
                elements_of(part[1], fp8_tile_edge, x.shape[1]), part[0].size() * part[1].size());
  });
}

void raise_scale(const Source& source, const View& scale) {
  launch_tiles(source.x, [&](Range rows, Range columns, int64_t tile_count) {
    return plan_on_gpu(source.x.device, kernels::raise_scale,
                       {.row_count = u32(rows.size()),
                        .width = u32(columns.size()),
                        .stride = stride_of(source.x),
                        .dy_stride = stride_of(source.dy),
                        .x = source.x.slice(0, rows).slice(1, columns),
                        .up = source.up.slice(0, rows).slice(1, columns),
                        .dy = source.dy.slice(0, rows).slice(1, columns),
                        .scale = scale},
                       tile_count, {source.gating()});
  });
}

void write_bytes(const Source& source, const Narrowed& result) {
  launch_tiles(source.x, [&](Range rows, Range columns, int64_t tile_count) {
    const int64_t top = source.first_row + rows.begin;
    const Range down{top, top + rows.size()};
    const Range along{top, top + padded(rows.size())};
    const int64_t shift = source.dy.present() ? source.x.shape[1] : 0;
    const Range beside{columns.begin + shift, columns.end + shift};
    return plan_on_gpu(source.x.device, kernels::narrow_tiles,
                       {.row_count = u32(rows.size()),
                        .padded_count = u32(along.size()),
                        .width = u32(columns.size()),
                        .stride = stride_of(source.x),
                        .dy_stride = stride_of(source.dy),
                        .rows_stride = stride_of(result.rows.bytes),
                        .columns_stride = stride_of(result.columns.bytes),
                        .tile_count = u32(tile_count),
                        .x = source.x.slice(0, rows).slice(1, columns),
                        .up = source.up.slice(0, rows).slice(1, columns),
                        .dy = source.dy.slice(0, rows).slice(1, columns),
                        .scale = result.rows.scale,
                        .rows = result.rows.bytes.slice(0, down).slice(1, columns),
                        .columns = result.columns.bytes.slice(0, columns).slice(1, along),
                        .up_rows = result.rows.bytes.slice(0, down).slice(1, beside),
                        .up_columns = result.columns.bytes.slice(0, beside).slice(1, along)},
                       tile_count, {source.gating()});
  });
}

Narrowed narrow_sources(const std::vector<Source>& sources, int64_t width, WantedLines wanted) {
  const Device& device = sources.front().x.device;
  const int64_t row_count = sources.back().first_row + sources.back().x.shape[0];
  const View scale = zeros(device, {1}).view();
  const Narrowed result{
      {wanted.rows ? View::allocate(device, {row_count, width}, DType::fp8) : View{}, scale},
      {wanted.columns ? View::allocate(device, {width, padded(row_count)}, DType::fp8) : View{},
       scale}};
  for (const Source& source : sources) raise_scale(source, scale);
  for (const Source& source : sources) write_bytes(source, result);
  return result;
}

}  // namespace

Narrowed narrow(const std::vector<View>& matrices, WantedLines wanted) {
  std::vector<Source> sources;
  for (int64_t row = 0; const View& matrix : matrices) {
    sources.push_back({.x = matrix, .first_row = row});
    row += matrix.shape[0];
  }
  return narrow_sources(sources, matrices.front().shape[1], wanted);
}

Narrowed narrow_swiglu(const View& halves, const View& upstream, WantedLines wanted) {
  const int64_t width = halves.shape[1] / 2;
  return narrow_sources(
      {{halves.slice(1, {0, width}), halves.slice(1, {width, 2 * width}), upstream}},
      upstream.present() ? 2 * width : width, wanted);
}

}  // namespace ingot
