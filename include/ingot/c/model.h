/* Loading a model and generating text, for C. All text is UTF-8. */
#ifndef INGOT_C_MODEL_H
#define INGOT_C_MODEL_H

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#include "ingot/c/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model with its tokenizer, and a KV cache that lasts from one call to the next. */
typedef struct ingot_model ingot_model;

/* `name` is a Hugging Face folder, a GGUF or a hub name. `adapter` is a PEFT folder, or NULL. The
 * model computes in the device's fastest type, and may outlive the device's handle. */
INGOT_API int ingot_model_load(ingot_device* device, const char* name, const char* adapter,
                               ingot_model** model);
INGOT_API void ingot_model_free(ingot_model* model);

/* Start from INGOT_GENERATE_DEFAULTS. Later versions add members only at the end. */
typedef struct ingot_generate_options {
  size_t size_bytes; /* Of this struct, as the program was compiled. */
  int64_t max_tokens;
  float temperature; /* 0 always takes the most likely token. */
  float top_p;
  int64_t top_k; /* 0 keeps all. */
  uint64_t seed;
  const char* stop; /* The text ends just before this. May be NULL. */
  int as_chat;      /* The prompt is a user's message, and goes through the chat template. */
} ingot_generate_options;

#define INGOT_GENERATE_DEFAULTS {sizeof(ingot_generate_options), 128, 1, 1, 0, 0, NULL, 0}

/* Gets the new text as it is written, in whole characters and with no terminating zero. Returning
 * anything but 0 ends the reply. */
typedef int (*ingot_on_text)(const char* text, size_t size_bytes, void* context);

/* `options` may be NULL for the defaults. */
INGOT_API int ingot_generate(ingot_model* model, const char* prompt,
                             const ingot_generate_options* options, ingot_on_text on_text,
                             void* context);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

#endif
