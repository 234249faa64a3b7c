#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "ingot/adapter.h"
#include "ingot/conversion.h"
#include "ingot/tokenizer.h"
#include "model/convert.h"

namespace ingot {
namespace {

// Fewer would say little of most columns.
constexpr int64_t least_calibration_tokens = 256;

TypeMix find_type(const std::string& name) {
  const auto found = std::ranges::find(type_mixes, name, &TypeMix::name);
  if (found == type_mixes.end()) {
    fail("there is no type {:?}; these exist: {}", name,
         fmt::join(std::views::transform(type_mixes, &TypeMix::name), ", "));
  }
  return *found;
}

}  // namespace

std::vector<int32_t> calibration_ids(const Tokenizer& tokenizer, std::string_view text,
                                     std::string_view name) {
  std::vector<int32_t> ids = tokenizer.encode(text, {.add_special_tokens = false});
  if (std::ssize(ids) < least_calibration_tokens) {
    fail("{} has {} tokens; calibrating needs at least {}", name, ids.size(),
         least_calibration_tokens);
  }
  return ids;
}

std::vector<std::string> write_converted(const ModelSource& source, const Path& destination,
                                         const ConversionOptions& options) {
  ConvertOptions work{.adapter = options.adapter,
                      .overwrite = options.overwrite,
                      .on_progress = options.on_progress};
  if (!options.type.empty()) work.type = find_type(options.type);
  if (options.calibration_text) {
    if (!work.type || !is_quantized(work.type->dtype)) fail("calibrating needs a quantized type");
    work.calibrate = [&] {
      const Tokenizer tokenizer = Tokenizer::load(source);
      const auto ids = calibration_ids(tokenizer, *options.calibration_text, "the text");
      const Device device =
          options.calibration_device ? *options.calibration_device : Device::best();
      const Model base =
          load_model(source, device, {.dtype = device.info().fastest_dtype(), .trainable = false});
      return measure_importance(options.adapter ? load_adapter(base, *options.adapter) : base, ids,
                                tokenizer.encode(""), [](double) {});
    };
  }
  return convert_model(source, destination, work).warnings;
}

}  // namespace ingot
