#include "family_list.h"
#include "model/family.h"

// The build makes family_list.h from the files of src/families. NAME.cpp defines NAME_family.

namespace ingot {

#define INGOT_DECLARE(name) Family name##_family();
INGOT_FAMILIES(INGOT_DECLARE)

const std::vector<Family>& all_families() {
#define INGOT_MAKE(name) name##_family(),
  static const std::vector<Family> families{INGOT_FAMILIES(INGOT_MAKE)};
  return families;
}

}  // namespace ingot
