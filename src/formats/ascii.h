#pragma once

#include <string>

namespace ingot {

/// For names that match in either case. Bytes beyond ASCII stay, whatever the locale.
inline std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

}  // namespace ingot
