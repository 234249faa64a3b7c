#include "formats/key_list.h"

#include <algorithm>

namespace ingot {

bool KeyList::has(std::string_view key) const {
  for (std::string_view rest = keys_; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find_first_of(" \n"));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    if (entry.empty()) continue;
    if (entry == key || (entry.starts_with('*') && key.ends_with(entry.substr(1))) ||
        (entry.ends_with('*') && key.starts_with(entry.substr(0, entry.size() - 1)))) {
      return true;
    }
  }
  return false;
}

}  // namespace ingot
