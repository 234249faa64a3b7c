// The optimizers' updates. What is stored in fewer than 32 bits is rounded up or down at random,
// so that a change too small for the type still counts in the mean.
// variants: WEIGHT=f32|bf16 MOMENT=f32|bf16

import memory;
import random;
import step_control;

/// Moments of 8 bits come in blocks, each with a word that holds two bf16 scales. A code is the
/// square root of a mean's or a deviation's share of its scale, times the largest code.
static const uint code_block = 32;
static const uint largest_mean_code = 127;
static const uint largest_deviation_code = 255;

/// Which random bits round what.
enum Rounded : uint { weight, mean, variance }

struct Rounding {
  uint stream;
  uint first_pack;
};

struct AdamWRates {
  float mean_rate;
  float variance_rate;
  float epsilon;
  float decay;
};

/// From 0 to 65,535.
Pack noise(Input<i32> key, Rounding rounding, uint pack, Rounded what) {
  RandomBits random = {};
  random.read_key(key, rounding.stream);
  const uint4 bits = random.at(rounding.first_pack + pack, uint(what));
  Pack values;
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i)
    values[i] = float((bits[i / 2] >> (i % 2 * 16)) & 0xFFFF);
  return values;
}

Pack rounded<E : IElement>(Pack x, Input<i32> key, Rounding rounding, uint pack, Rounded what) {
  if (E.size_bytes == 4) return x;
  Pack result = noise(key, rounding, pack, what);
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i)
    result[i] = asfloat((asuint(x[i]) + uint(result[i])) & 0xFFFF0000u);
  return result;
}

Pack root(Pack x) { return Pack(sqrt(x.low()), sqrt(x.high())); }

/// Moves both moments, and returns the new weight.
Pack adamw(AdamWRates rates, Input<f32> control, Pack raw_gradient, Pack weight, inout Pack mean,
           inout Pack variance) {
  const Pack gradient = raw_gradient * control.at(gradient_factor);
  mean = mean + (gradient - mean) * rates.mean_rate;
  variance = variance + (gradient * gradient - variance) * rates.variance_rate;
  const Pack deviation = root(variance * (1.0 / control.at(variance_correction)));
  const Pack direction = mean * (1.0 / control.at(mean_correction)) / (deviation + rates.epsilon);
  return weight - (weight * rates.decay + direction) * control.at(learning_rate);
}

/// `key` is absent if all is f32.
[shader("compute")] [numthreads(group_size, 1, 1)]
void adamw_update(uniform uint count, uniform AdamWRates rates, uniform Rounding rounding,
                  uniform Input<f32> control, uniform Input<i32> key,
                  uniform Input<WEIGHT> gradients, uniform Output<MOMENT> means,
                  uniform Output<MOMENT> variances, uniform Output<WEIGHT> weights,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  if (control.at(gradient_factor) == 0.0) return;
  const uint pack = thread_index(group, thread);
  const uint index = pack * pack_size;
  const int remaining = int(count - index);

  Pack gradient, mean, variance, weight;
  // Without a branch among them, these loads are all in flight at once.
  if (remaining >= int(pack_size) && gradients.is_aligned(index) && means.is_aligned(index) &&
      variances.is_aligned(index) && weights.is_aligned(index)) {
    gradient = gradients.load_whole(index);
    mean = means.load_whole(index);
    variance = variances.load_whole(index);
    weight = weights.load_whole(index);
  } else {
    gradient = gradients.load(index, remaining);
    mean = means.load(index, remaining);
    variance = variances.load(index, remaining);
    weight = weights.load(index, remaining);
  }
  weight = adamw(rates, control, gradient, weight, mean, variance);
  means.store(index, remaining, rounded<MOMENT>(mean, key, rounding, pack, Rounded.mean));
  variances.store(index, remaining,
                  rounded<MOMENT>(variance, key, rounding, pack, Rounded.variance));
  weights.store(index, remaining, rounded<WEIGHT>(weight, key, rounding, pack, Rounded.weight));
}

/// The next bf16 that is no smaller.
float scale_for(float largest) { return asfloat((asuint(largest) + 0xFFFFu) & 0xFFFF0000u); }

/// One of the two codes beside `value`, with the odds that leave no bias.
int code_of(float value, float scale, uint largest, float noise) {
  const float square = scale > 0.0 ? min(value / scale, 1.0) * float(largest * largest) : 0.0;
  const float low = floor(sqrt(square));
  return min(int(low) + int(noise * (2.0 * low + 1.0) < 65536.0 * (square - low * low)),
             int(largest));
}

float value_of(int code, float scale, uint largest) {
  return float(code * abs(code)) * (scale / float(largest * largest));
}

/// A thread takes a block.
[shader("compute")] [numthreads(group_size, 1, 1)]
void adamw_update_coded(uniform uint count, uniform AdamWRates rates, uniform Rounding rounding,
                        uniform Input<f32> control, uniform Input<i32> key,
                        uniform Input<WEIGHT> gradients, uniform Output<i32> means,
                        uniform Output<i32> deviations, uniform Output<i32> scales,
                        uniform Output<WEIGHT> weights, uint3 group : SV_GroupID,
                        uint thread : SV_GroupIndex) {
  static const uint pack_count = code_block / pack_size;
  const uint block = thread_index(group, thread);
  if (control.at(gradient_factor) == 0.0 || block * code_block >= count) return;

  const float2 old_scales = bf16.widen_pair(uint(scales.stored(block)));
  Pack mean[pack_count];
  Pack deviation[pack_count];
  float2 largest = 0.0;
  [ForceUnroll] for (uint j = 0; j < pack_count; ++j) {
    const uint pack = block * pack_count + j;
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      const uint word = 2 * pack + i / 4;
      const uint shift = i % 4 * 8;
      const int mean_code = int(uint(means.stored(word)) << (24 - shift)) >> 24;
      mean[j][i] = value_of(mean_code, old_scales.x, largest_mean_code);
      deviation[j][i] = value_of((deviations.stored(word) >> shift) & 0xFF, old_scales.y,
                                 largest_deviation_code);
    }
    const uint index = pack * pack_size;
    const int remaining = int(count - index);
    Pack variance = deviation[j] * deviation[j];
    const Pack weight = adamw(rates, control, gradients.load(index, remaining),
                              weights.load(index, remaining), mean[j], variance);
    weights.store(index, remaining, rounded<WEIGHT>(weight, key, rounding, pack, Rounded.weight));
    deviation[j] = root(variance);
    const Pack sizes = Pack(abs(mean[j].low()), abs(mean[j].high()));
    largest = max(largest, float2(sizes.largest(), deviation[j].largest()));
  }

  const float2 scale = float2(scale_for(largest.x), scale_for(largest.y));
  scales.set_stored(block, int(asuint(scale.x) >> 16 | asuint(scale.y)));
  [ForceUnroll] for (uint j = 0; j < pack_count; ++j) {
    const uint pack = block * pack_count + j;
    const Pack for_mean = noise(key, rounding, pack, Rounded.mean);
    const Pack for_deviation = noise(key, rounding, pack, Rounded.variance);
    [ForceUnroll] for (uint word = 0; word < 2; ++word) {
      uint2 codes = 0;
      [ForceUnroll] for (uint k = 0; k < 4; ++k) {
        const uint i = 4 * word + k;
        const int size = code_of(abs(mean[j][i]), scale.x, largest_mean_code, for_mean[i]);
        // A mean over a deviation of 0 would make a huge step.
        const int spread =
            max(code_of(deviation[j][i], scale.y, largest_deviation_code, for_deviation[i]),
                int(deviation[j][i] > 0.0));
        codes |= uint2(uint(mean[j][i] < 0.0 ? -size : size) & 0xFF, uint(spread)) << (8 * k);
      }
      means.set_stored(2 * pack + word, int(codes.x));
      deviations.set_stored(2 * pack + word, int(codes.y));
    }
  }
}

/// `velocities` is absent without momentum.
[shader("compute")] [numthreads(group_size, 1, 1)]
void sgd_update(uniform uint count, uniform float momentum, uniform float decay,
                uniform Rounding rounding, uniform Input<f32> control, uniform Input<i32> key,
                uniform Input<f32> gradients, uniform Output<MOMENT> velocities,
                uniform Output<WEIGHT> weights, uint3 group : SV_GroupID,
                uint thread : SV_GroupIndex) {
  if (control.at(gradient_factor) == 0.0) return;
  const uint pack = thread_index(group, thread);
  const uint index = pack * pack_size;
  const int remaining = int(count - index);

  const Pack weight = weights.load(index, remaining);
  Pack direction = gradients.load(index, remaining) * control.at(gradient_factor) + weight * decay;
  if (momentum != 0.0) {
    direction = direction + velocities.load(index, remaining) * momentum;
    velocities.store(index, remaining,
                     rounded<MOMENT>(direction, key, rounding, pack, Rounded.mean));
  }
  const Pack moved = weight - direction * control.at(learning_rate);
  weights.store(index, remaining, rounded<WEIGHT>(moved, key, rounding, pack, Rounded.weight));
}
