// LFM2's gated convolution over a cache of its inputs. A thread takes one channel of one row.
// Rows of one sequence are neighbours, so what this launch writes is never read from the cache.
// variants: ELEMENT=f32|bf16|f16

import slots;

struct CachedConvolution {
  uint row_count;
  uint table_length;
  uint width;
  uint stride;
  uint tap_count;
  uint has_bias;
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void convolve_in_cache(uniform CachedConvolution shape, uniform Input<ELEMENT> projected,
                       uniform Input<f32> weight, uniform Input<f32> bias,
                       uniform Input<i32> places, uniform Input<i32> tables,
                       uniform Output<f32> cache, uniform Output<ELEMENT> y,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint row = thread_index(group, thread) / shape.width;
  const uint channel = thread_index(group, thread) % shape.width;
  if (row >= shape.row_count) return;
  const Place place = Place(places, shape.row_count, shape.table_length, row);

  float sum = shape.has_bias != 0 ? bias.at(channel) : 0.0;
  for (uint delay = 0; delay < shape.tap_count && delay <= place.position; ++delay) {
    const uint cached = place.slot_of(tables, place.position - delay) * shape.width + channel;
    const uint earlier = row - min(delay, row);
    float value;
    if (delay <= row &&
        Place(places, shape.row_count, shape.table_length, earlier).table == place.table) {
      const uint index = earlier * shape.stride + channel;
      value = projected.at(index) * projected.at(index + 2 * shape.width);
    } else {
      value = cache.at(cached);
    }
    if (delay == 0) cache.set(cached, value);
    sum += value * weight.at((channel + 1) * shape.tap_count - 1 - delay);
  }
  y.set(row * shape.width + channel,
        sum * projected.at(row * shape.stride + shape.width + channel));
}
