// A thread's unit of work: eight neighbours, which in a 16-bit type are one 16-byte access.

static const uint pack_size = 8;

struct Pack {
  float values[pack_size];

  __init(float value) {
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) values[i] = value;
  }

  __init(float4 low, float4 high) {
    values = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  }

  __subscript(uint i)->float {
    get { return values[i]; }
    set { values[i] = newValue; }
  }

  float4 low() { return float4(values[0], values[1], values[2], values[3]); }
  float4 high() { return float4(values[4], values[5], values[6], values[7]); }

  /// The first `count` values, then `fill`.
  Pack keep_first(int count, float fill) {
    Pack result = this;
    if (count < int(pack_size)) {
      [ForceUnroll] for (int i = 0; i < pack_size; ++i) result[i] = i < count ? values[i] : fill;
    }
    return result;
  }

  float total() {
    const float4 pairs = low() + high();
    return (pairs.x + pairs.y) + (pairs.z + pairs.w);
  }

  float largest() {
    const float4 pairs = max(low(), high());
    return max(max(pairs.x, pairs.y), max(pairs.z, pairs.w));
  }
}

Pack operator +(Pack a, Pack b) { return Pack(a.low() + b.low(), a.high() + b.high()); }
Pack operator -(Pack a, Pack b) { return Pack(a.low() - b.low(), a.high() - b.high()); }
Pack operator *(Pack a, Pack b) { return Pack(a.low() * b.low(), a.high() * b.high()); }
Pack operator /(Pack a, Pack b) { return Pack(a.low() / b.low(), a.high() / b.high()); }
Pack operator +(Pack a, float b) { return a + Pack(b); }
Pack operator -(Pack a, float b) { return a - Pack(b); }
Pack operator *(Pack a, float b) { return a * Pack(b); }

Pack exp(Pack x) { return Pack(exp(x.low()), exp(x.high())); }
Pack exp2(Pack x) { return Pack(exp2(x.low()), exp2(x.high())); }
