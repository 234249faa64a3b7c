/* The row kernels of ingot/rows.h for C, on the caller's own memory: a CUDA pointer and stream, or
 * host memory. No call copies, allocates on the device, or waits for it. */
#ifndef INGOT_C_ROWS_H
#define INGOT_C_ROWS_H

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C. */
#include <stdint.h>

#include "ingot/c/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Where a call runs, and the shape and type of each of its matrices. */
typedef struct ingot_rows {
  ingot_device* device;
  void* stream; /* A cudaStream_t, where NULL is the default one. Unused on the CPU. */
  ingot_dtype dtype;
  int64_t count;
  int64_t width;
} ingot_rows;

/* `stride` is the elements from one row to the next, and 0 means the width. A matrix that is
 * optional has NULL data. An output may be the very same matrix as an input. */
typedef struct ingot_matrix {
  const void* data;
  int64_t stride;
} ingot_matrix;

/* Options may be NULL, and all zeros gives the defaults. */
typedef struct ingot_softmax_options {
  int logarithmic;
  float scale;         /* 0 means 1. */
  int64_t query_count; /* If not 0, masks causally: row r is query r % query_count. */
  ingot_matrix mask;   /* Row r takes row r % mask_count. */
  int64_t mask_count;  /* Divides the row count; 0 means the row count. */
  int mask_is_boolean; /* Bytes, where 0 hides; otherwise it has the rows' type, and is added. */
} ingot_softmax_options;

INGOT_API int ingot_softmax(ingot_rows rows, ingot_matrix x, ingot_matrix y,
                            const ingot_softmax_options* options);
INGOT_API int ingot_softmax_backward(ingot_rows rows, ingot_matrix y, ingot_matrix dy,
                                     ingot_matrix dx, const ingot_softmax_options* options);

typedef struct ingot_score {
  float loss;
  float correct; /* 1 if the target has the first of the largest logits. */
  float counted; /* 0 if the target is ignored, else 1. */
  float log_denominator;
} ingot_score;

typedef struct ingot_totals {
  float loss;
  float correct;
  float counted;
  float mean_loss;
} ingot_totals;

typedef struct ingot_targets {
  const int32_t* ids;   /* One for each row. */
  int32_t ignore_index; /* Such as -100. */
  float label_smoothing;
} ingot_targets;

/* `scores` has one entry for each row. `totals` may be NULL. */
INGOT_API int ingot_cross_entropy(ingot_rows rows, ingot_matrix logits, ingot_targets targets,
                                  ingot_score* scores, ingot_totals* totals);
/* Also overwrites the logits with the gradient of `scale` times each loss. */
INGOT_API int ingot_cross_entropy_fused(ingot_rows rows, ingot_matrix logits, ingot_targets targets,
                                        float scale, ingot_score* scores, ingot_totals* totals);
/* `loss_gradients` has one entry for each row. */
INGOT_API int ingot_cross_entropy_backward(ingot_rows rows, ingot_matrix logits,
                                           ingot_targets targets, const ingot_score* scores,
                                           const float* loss_gradients, ingot_matrix gradients);

typedef struct ingot_norm {
  int centered;      /* LayerNorm if not 0, else RMSNorm. */
  int64_t head_size; /* Each run of this length is normalised on its own; 0 means the width. */
  float epsilon;
  const float* weight; /* [head size] */
  const float* bias;   /* May be NULL. */
  float* statistics;   /* Two for each head of each row. May be NULL if no backward pass follows. */
} ingot_norm;

/* With the optional `residual`, `sum` gets x plus it, and that is what is normalised. */
INGOT_API int ingot_norm_forward(ingot_rows rows, const ingot_norm* norm, ingot_matrix x,
                                 ingot_matrix residual, ingot_matrix y, ingot_matrix sum);
/* `x` is what was normalised. The optional `dsum` is added to `dx`. `dweight` and `dbias` may be
 * NULL; if either is not, `workspace` has `ingot_norm_workspace_size` floats. */
INGOT_API int ingot_norm_backward(ingot_rows rows, const ingot_norm* norm, ingot_matrix x,
                                  ingot_matrix dy, ingot_matrix dsum, ingot_matrix dx,
                                  float* dweight, float* dbias, float* workspace);
/* 0 for a null device or a size below 1. */
INGOT_API int64_t ingot_norm_workspace_size(const ingot_device* device, int64_t head_size);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

#endif
