// Usage: generate MODEL PROMPT

#include <ingot/ingot.h>

#include <iostream>

int main(int argument_count, char** arguments) try {
  if (argument_count != 3) throw ingot::Error("usage: generate MODEL PROMPT");
  const ingot::ModelSource source = arguments[1];
  const auto device = ingot::Device::best();
  const auto model = ingot::load_model(
      source, device, {.dtype = device.info().fastest_dtype(), .trainable = false});

  ingot::generate(model, ingot::Tokenizer::load(source), arguments[2],
                  {.max_tokens = 40,
                   .sampling = {.temperature = 0},
                   .on_text = [](std::string_view text) { std::cout << text << std::flush; }});
  std::cout << '\n';
} catch (const ingot::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
