/* Usage: generate_in_c MODEL PROMPT */
#include <ingot/c/model.h>
#include <stdio.h>

static int print(const char* text, size_t size_bytes, void* stream) {
  return fwrite(text, 1, size_bytes, stream) != size_bytes;
}

int main(int argument_count, char** arguments) {
  if (argument_count != 3 || ingot_c_api_version() < INGOT_C_API_VERSION) return 2;
  ingot_generate_options options = INGOT_GENERATE_DEFAULTS;
  options.max_tokens = 40;
  options.temperature = 0;

  ingot_device* device = NULL;
  ingot_model* model = NULL;
  const int failed = ingot_device_open("auto", 0, &device) ||
                     ingot_model_load(device, arguments[1], NULL, &model) ||
                     ingot_generate(model, arguments[2], &options, print, stdout);
  fprintf(failed ? stderr : stdout, "%s\n", failed ? ingot_last_error() : "");
  ingot_model_free(model);
  ingot_device_close(device);
  return failed;
}
