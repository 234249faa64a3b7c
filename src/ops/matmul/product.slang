// What every matmul kernel is told: c = a b^T + bias, for a of [m, k] and b of [n, k].

__exported import memory;

/// Of an operand's two strides, one is 1.
struct Operand {
  uint batch_stride;
  uint outer_stride;
  uint depth_stride;

  uint index(uint batch, uint2 at) {
    return batch * batch_stride + at.x * outer_stride + at.y * depth_stride;
  }
}

static const uint band_height = 8;

struct Product {
  uint batch_count;
  uint m;
  uint n;
  uint k;
  uint c_batch_stride;
  uint c_stride;
  uint has_bias;
  uint accumulates;  ///< Adds to c, for the later parts of a product that is split along k.
  uint last_shortfall;  ///< How much less depth the last batch has. Only on cooperative matrices.

  /// A group's batch, first row and first column, for tiles of `edge` x `edge`.
  uint3 tile_of(uint3 group, uint edge) {
    const uint across = divide_up(n, edge);
    const uint down = divide_up(m, edge);
    const uint index = group_index(group);
    return uint3(index / across / down, index / across % down * edge, index % across * edge);
  }

  /// The same, but groups go down a band of rows before they go across, so those that
  /// run together share both operands in the cache.
  uint3 banded_tile_of(uint3 group, uint edge) {
    const uint across = divide_up(n, edge);
    const uint down = divide_up(m, edge);
    const uint index = group_index(group) % (across * down);
    const uint top = index / (band_height * across) * band_height;
    const uint height = min(band_height, down - top);
    const uint within = index - top * across;
    return uint3(group_index(group) / (across * down),
                 uint2(top + within % height, within / height) * edge);
  }

  /// Writes up to a pack of results, from `at`: a batch, row and column.
  void finish<E : IElement>(Output<E> c, Input<f32> bias, uint3 at, Pack sums) {
    const int remaining = at.y < m ? min(int(pack_size), int(n - at.z)) : 0;
    const uint index = at.x * c_batch_stride + at.y * c_stride + at.z;
    Pack result = sums;
    if (has_bias != 0) result = result + bias.load(at.z, remaining);
    if (accumulates != 0) result = result + c.load(index, remaining);
    c.store(index, remaining, result);
  }

  void finish_one<E : IElement>(Output<E> c, Input<f32> bias, uint3 at, float sum) {
    if (at.y >= m || at.z >= n) return;
    const uint index = at.x * c_batch_stride + at.y * c_stride + at.z;
    float result = sum;
    if (has_bias != 0) result += bias.at(at.z);
    if (accumulates != 0) result += c.at(index);
    c.set(index, result);
  }
}
