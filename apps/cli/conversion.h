#pragma once

#include "flag.h"
#include "model/convert.h"

namespace ingot::cli {

Flag type_flag(std::optional<TypeMix>& target, std::string help);

/// As `open_source`, but a config alone may be a file of any name.
ModelSource open_config(const std::string& name);

}  // namespace ingot::cli
