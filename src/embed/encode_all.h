#pragma once

#include <functional>

#include "ingot/embed.h"

namespace ingot {

/// On every core.
std::vector<Passage> encode_all(const std::vector<std::string>& texts,
                                const std::function<Passage(const std::string&)>& encode);

}  // namespace ingot
