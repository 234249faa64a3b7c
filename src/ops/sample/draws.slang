// What the sampling kernels are told of each row, as Draw in sample.h.

__exported import memory;

static const uint chunk_length = 64;

// A token's count has the low bits of a word. The rest are its bias, signed, in steps of a logit.
static const uint count_bits = 18;
static const uint bias_steps = 64;

struct Draw {
  bool is_wanted;
  uint sequence;
  uint2 seed;
  uint number;
  uint top_k;
  bool is_penalised;
  bool is_masked;
  float temperature;
  float top_p;
  float min_p;
  float repetition_penalty;
  float frequency_penalty;
  float presence_penalty;

  __init(Input<i32> draws, uint row) {
    const uint first = 14 * row;
    is_wanted = draws.stored(first) != 0;
    sequence = draws.stored(first + 1);
    seed = uint2(draws.stored(first + 2), draws.stored(first + 3));
    number = draws.stored(first + 4);
    top_k = draws.stored(first + 5);
    is_penalised = draws.stored(first + 6) != 0;
    is_masked = draws.stored(first + 7) != 0;
    temperature = asfloat(draws.stored(first + 8));
    top_p = asfloat(draws.stored(first + 9));
    min_p = asfloat(draws.stored(first + 10));
    repetition_penalty = asfloat(draws.stored(first + 11));
    frequency_penalty = asfloat(draws.stored(first + 12));
    presence_penalty = asfloat(draws.stored(first + 13));
  }
}

struct Vocabulary {
  uint row_count;
  uint size;
  uint chunk_count;
}

/// Stands for a logit that is NaN or infinitely large.
static const float not_finite = -lowest_float;
