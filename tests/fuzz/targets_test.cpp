#include "fuzz/targets.h"

#include <gmock/gmock.h>

#include "ingot/error.h"

namespace ingot::testing {
namespace {

TEST(FuzzTargets, EachReachesAParserThatRefusesJunk) {
  for (const auto& [name, target] : fuzz_targets()) EXPECT_THROW(target("{% junk"), Error) << name;
}

}  // namespace
}  // namespace ingot::testing
