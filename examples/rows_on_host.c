/* Scores three rows of logits in an ordinary array, and overwrites them with their gradient. */
#include <ingot/c/rows.h>
#include <stdio.h>

int main(void) {
  float logits[3][4] = {{2, 1, 0, -1}, {0, 0, 0, 0}, {5, 5, 9, 5}};
  const int32_t ids[3] = {0, 3, -100};
  ingot_score scores[3];
  ingot_totals totals;

  ingot_rows rows = {.dtype = INGOT_F32, .count = 3, .width = 4};
  const ingot_targets targets = {.ids = ids, .ignore_index = -100};
  if (ingot_device_open("cpu", 1, &rows.device) != 0 ||
      ingot_cross_entropy_fused(rows, (ingot_matrix){.data = logits}, targets, 1, scores,
                                &totals) != 0) {
    fprintf(stderr, "%s\n", ingot_last_error());
    return 1;
  }
  printf("mean loss %.4f over %.0f targets\n", totals.mean_loss, totals.counted);
  printf("the second row's gradient: %g %g %g %g\n", logits[1][0], logits[1][1], logits[1][2],
         logits[1][3]);
  ingot_device_close(rows.device);
  return 0;
}
