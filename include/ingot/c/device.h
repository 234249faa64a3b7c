/* What all of the C interface shares: its version, errors and devices. */
#ifndef INGOT_C_DEVICE_H
#define INGOT_C_DEVICE_H

#include "ingot/c/export.h"

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

/* Each later version only adds to the one before, so a program works with any library whose
 * `ingot_c_api_version` is at least the INGOT_C_API_VERSION that it was compiled with. */
#define INGOT_C_API_VERSION 1
INGOT_API int ingot_c_api_version(void);

/* Other functions that return int give 0 for success. Otherwise this says what went wrong, until
 * the thread's next failure. */
INGOT_API const char* ingot_last_error(void);

/* One thread uses a device, and the models on it, at a time. `name` is "auto", "cpu", "cuda",
 * "vulkan" or "webgpu", with an optional ":N". `threads` is for the CPU, and 0 means one per core.
 */
typedef struct ingot_device ingot_device;
INGOT_API int ingot_device_open(const char* name, int threads, ingot_device** device);
INGOT_API void ingot_device_close(ingot_device* device);

typedef enum ingot_dtype { INGOT_F32, INGOT_BF16, INGOT_F16, INGOT_I32, INGOT_U8 } ingot_dtype;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

#endif
