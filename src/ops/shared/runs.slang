// The kernels' side of StateRun in ops/cache/cache.h.

__exported import memory;

struct Run {
  uint first_row;
  uint length;
  uint source;
  uint destination;

  __init(Input<i32> runs, uint number) {
    first_row = runs.stored(4 * number);
    length = runs.stored(4 * number + 1);
    source = runs.stored(4 * number + 2);
    destination = runs.stored(4 * number + 3);
  }
}
