// Products whose rows come in groups, each with a matrix of its own. Group g has the rows from
// `bounds[g]` up to `bounds[g + 1]`, which only the device knows.
//
// Either the groups divide a and c, and b is their matrices; or they divide the depth of a and b,
// and c is the gradients of their matrices.

__exported import product;

struct Groups {
  uint first_row;  ///< Of those that the launch has bound.
  uint divide_depth;
}

/// A tile as one of a plain product. Its batch is 1, so that the batch strides lead to its group.
struct GroupTile {
  Product product;
  Operand a_layout;
  Operand b_layout;
  uint3 tile;
  bool exists;
}

uint bound_of(Groups groups, Input<i32> bounds, uint index, uint row_count) {
  return min(max(uint(bounds.stored(index)), groups.first_row) - groups.first_row, row_count);
}

GroupTile find_tile(Product product, Operand a_layout, Operand b_layout, Groups groups,
                    Input<i32> bounds, uint3 group, uint edge) {
  GroupTile found = {product, a_layout, b_layout, product.tile_of(group, edge), false};
  if (groups.divide_depth != 0) {
    const uint index = min(found.tile.x, product.batch_count - 1);
    const uint first = bound_of(groups, bounds, index, product.k);
    found.exists = found.tile.x < product.batch_count;
    found.product.k = bound_of(groups, bounds, index + 1, product.k) - first;
    found.product.c_batch_stride *= index;
    found.a_layout.batch_stride = first * a_layout.depth_stride;
    found.b_layout.batch_stride = first * b_layout.depth_stride;
    found.tile.x = 1;
    return found;
  }

  // Group g's rows of tiles are numbered from bounds[g] / edge + g, which leaves room for them all.
  const uint across = divide_up(product.n, edge);
  const uint number = group_index(group) / across;
  uint index = 0;
  for (uint end = product.batch_count; end - index > 1;) {
    const uint middle = (index + end) / 2;
    if (bound_of(groups, bounds, middle, product.m) / edge + middle <= number) {
      index = middle;
    } else {
      end = middle;
    }
  }
  const uint first = bound_of(groups, bounds, index, product.m);
  const uint start = first / edge + index;
  found.product.m = bound_of(groups, bounds, index + 1, product.m) - first;
  found.product.c_batch_stride = first * product.c_stride;
  found.a_layout.batch_stride = first * a_layout.outer_stride;
  found.b_layout.batch_stride *= index;
  found.tile = uint3(1, (number - start) * edge, group_index(group) % across * edge);
  found.exists = number >= start && number - start < divide_up(found.product.m, edge);
  return found;
}
