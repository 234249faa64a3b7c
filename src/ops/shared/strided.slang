// Gives each thread one pack of a four-dimensional shape, for ops on broadcast and strided views.

__exported import memory;

struct Place {
  uint4 position;
  int count;  ///< Of the elements from here to the end of the row; 0 for a thread without work.

  __init(uint4 shape, uint3 group, uint thread) {
    const uint packs_per_row = divide_up(shape.w, pack_size);
    const uint index = thread_index(group, thread);
    position = uint4(0, 0, 0, index);
    // Most shapes collapse to one row, which spares the divisions.
    if (any(shape.xyz != 1)) {
      const uint row = index / packs_per_row;
      const uint plane = row / shape.z;
      position = uint4(plane / shape.y, plane % shape.y, row % shape.z, index % packs_per_row);
    }
    const bool exists = position.x < shape.x && position.w < packs_per_row;
    position.w *= pack_size;
    count = exists ? int(shape.w - position.w) : 0;
  }

  uint index(uint4 strides) {
    const uint4 terms = position * strides;
    return terms.x + terms.y + terms.z + terms.w;
  }

  Pack load<E : IElement>(Input<E> x, uint4 strides) {
    return x.load(index(strides), count, strides.w);
  }

  void store<E : IElement>(Output<E> y, uint4 strides, Pack pack) {
    y.store(index(strides), count, pack, strides.w);
  }
}
