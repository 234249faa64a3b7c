// How kernels read and write tensors: in f32, whatever the storage. `count` is how many of the
// elements exist, and may be negative or large. The others read as 0 and are not written.
//
// Ragged and unaligned accesses are loops, which keeps kernels small and quick to compile. They
// shift values along, because indexing by a variable would move those out of registers.

__exported import buffers;
__exported import elements;
__exported import grid;
__exported import numbers;
__exported import pack;

Pack widen_words<E : IElement>(uint4 words) {
  return Pack(float4(E.widen_pair(words.x), E.widen_pair(words.y)),
              float4(E.widen_pair(words.z), E.widen_pair(words.w)));
}

uint4 narrow_to_words<E : IElement>(Pack pack) {
  return uint4(E.narrow_pair(pack[0], pack[1]), E.narrow_pair(pack[2], pack[3]),
               E.narrow_pair(pack[4], pack[5]), E.narrow_pair(pack[6], pack[7]));
}

extension<Buffer : IReadable> Buffer {
  typealias E = Buffer.Element;

  float at(uint index) { return E.widen(this.stored(index)); }

  /// Only where `is_aligned`.
  Pack load_whole(uint index) {
    if (E.size_bytes == 2) return widen_words<E>(this.words(index));
    return Pack(asfloat(this.words(index)), asfloat(this.words(index + 4)));
  }

  Pack load(uint index, int count, uint stride = 1) {
    if (count >= int(pack_size) && stride == 1 && this.is_aligned(index)) return load_whole(index);
    Pack pack = Pack(0.0);
    [loop] for (int i = min(count, int(pack_size)) - 1; i >= 0; --i) {
      pack = Pack(float4(at(index + i * stride), pack.low().xyz), float4(pack[3], pack.high().xyz));
    }
    return pack;
  }

  float4 load_quad(uint index, int count) {
    if (E.size_bytes == 4 && count >= 4 && this.is_aligned(index)) {
      return asfloat(this.words(index));
    }
    float4 quad = 0.0;
    [loop] for (int i = min(count, 4) - 1; i >= 0; --i) quad = float4(at(index + i), quad.xyz);
    return quad;
  }
}

extension<E : IElement> Output<E> {
  void set(uint index, float value) { set_stored(index, E.narrow(value)); }

  void store(uint index, int count, Pack pack, uint stride = 1) {
    if (count < int(pack_size) || stride != 1 || !is_aligned(index)) {
      Pack rest = pack;
      [loop] for (int i = 0; i < min(count, int(pack_size)); ++i) {
        set(index + i * stride, rest[0]);
        rest = Pack(float4(rest.low().yzw, rest[4]), rest.high().yzwx);
      }
    } else if (E.size_bytes == 2) {
      set_words(index, narrow_to_words<E>(pack));
    } else {
      set_words(index, asuint(pack.low()));
      set_words(index + 4, asuint(pack.high()));
    }
  }

  void store_quad(uint index, int count, float4 quad) {
    if (E.size_bytes == 4 && count >= 4 && is_aligned(index)) {
      set_words(index, asuint(quad));
    } else {
      float4 rest = quad;
      [loop] for (int i = 0; i < min(count, 4); ++i) {
        set(index + i, rest.x);
        rest = rest.yzwx;
      }
    }
  }
}
