#include <gmock/gmock.h>

#include "core/stopwatch.h"
#include "formats/file.h"
#include "fuzz/targets.h"
#include "ingot/error.h"

namespace ingot::testing {
namespace {

// Each file in found/ once broke the target that its name starts with.
TEST(Fuzzing, WhatItFoundIsReadOrRefusedQuickly) {
  int count = 0;
  for (const Path& path : std::filesystem::directory_iterator(INGOT_FOUND_INPUTS)) {
    const std::string name = path.filename().string();
    SCOPED_TRACE(name);
    const FuzzTarget target = fuzz_targets().at(name.substr(0, name.find('-')));
    const Stopwatch stopwatch;
    try {
      target(read_file(path));
    } catch (const Error& error) {
      EXPECT_STRNE(error.what(), "");
    }
    EXPECT_LT(stopwatch.seconds(), 10);
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace ingot::testing
