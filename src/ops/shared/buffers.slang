// The buffer parameters of a kernel, on each target: single elements, and 16 bytes at a time where
// `is_aligned`. Indices count elements from the tensor's first. memory.slang builds on these.

import elements;

interface IReadable {
  associatedtype Element : IElement;
  Element.Stored stored(uint index);
  bool is_aligned(uint index);
  uint4 words(uint index);
}

#if defined(TARGET_CUDA)

bool is_aligned_address(uint64_t address) { return (uint(address) & 15) == 0; }

struct Input<E : IElement> : IReadable {
  typealias Element = E;
  E.Stored* data;

  E.Stored stored(uint index) { return data[index]; }
  bool is_aligned(uint index) { return is_aligned_address(uint64_t(data + index)); }
  uint4 words(uint index) { return *(uint4*)(data + index); }
  uint elements_to_alignment(uint index) {
    return (0 - uint(uint64_t(data + index))) % 16 / E.size_bytes;
  }
}

extension Input<u8> {
  uint byte(uint index) { return data[index]; }
}

struct Output<E : IElement> : IReadable {
  typealias Element = E;
  E.Stored* data;

  E.Stored stored(uint index) { return data[index]; }
  bool is_aligned(uint index) { return is_aligned_address(uint64_t(data + index)); }
  uint4 words(uint index) { return *(uint4*)(data + index); }
  void set_stored(uint index, E.Stored value) { data[index] = value; }
  void set_words(uint index, uint4 value) { *(uint4*)(data + index) = value; }
}

#elif defined(TARGET_SPIRV)

struct Input<E : IElement> : IReadable {
  typealias Element = E;
  ByteAddressBuffer data;
  uint offset;

  uint address(uint index) { return (offset + index) * E.size_bytes; }
  E.Stored stored(uint index) { return data.Load<E.Stored>(address(index)); }
  bool is_aligned(uint index) { return address(index) % 16 == 0; }
  uint4 words(uint index) { return data.LoadAligned<uint4>(address(index)); }
  uint elements_to_alignment(uint index) { return (0 - address(index)) % 16 / E.size_bytes; }
}

extension Input<u8> {
  uint byte(uint index) {
    return data.Load<uint>(address(index) & ~3u) >> (address(index) % 4 * 8) & 0xFF;
  }
}

struct Output<E : IElement> : IReadable {
  typealias Element = E;
  RWByteAddressBuffer data;
  uint offset;

  uint address(uint index) { return (offset + index) * E.size_bytes; }
  E.Stored stored(uint index) { return data.Load<E.Stored>(address(index)); }
  bool is_aligned(uint index) { return address(index) % 16 == 0; }
  uint4 words(uint index) { return data.LoadAligned<uint4>(address(index)); }
  void set_stored(uint index, E.Stored value) { data.Store<E.Stored>(address(index), value); }
  void set_words(uint index, uint4 value) { data.StoreAligned<uint4>(address(index), value); }
}

#else

// A WGSL binding has a single type, so 16 bytes are four f32 elements, at any index.

struct Input<E : IElement> : IReadable {
  typealias Element = E;
  StructuredBuffer<E.Stored> data;
  uint offset;

  E.Stored stored(uint index) { return data[offset + index]; }
  bool is_aligned(uint index) { return E.size_bytes == 4; }
  uint4 words(uint index) {
    uint4 result;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) result[i] = asuint(E.widen(stored(index + i)));
    return result;
  }
}

extension Input<u8> {
  uint byte(uint index) { return data[(offset + index) / 4] >> ((offset + index) % 4 * 8) & 0xFF; }
}

struct Output<E : IElement> : IReadable {
  typealias Element = E;
  RWStructuredBuffer<E.Stored> data;
  uint offset;

  E.Stored stored(uint index) { return data[offset + index]; }
  bool is_aligned(uint index) { return E.size_bytes == 4; }
  uint4 words(uint index) {
    uint4 result;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) result[i] = asuint(E.widen(stored(index + i)));
    return result;
  }
  void set_stored(uint index, E.Stored value) { data[offset + index] = value; }
  void set_words(uint index, uint4 value) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) set_stored(index + i, E.narrow(asfloat(value[i])));
  }
}

#endif
