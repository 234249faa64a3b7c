find_package(GTest REQUIRED)

# Each folder of C++ tests becomes one program, build/bin/test_<folder>.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)

add_library(ingot_test_support STATIC ${support_sources})
target_include_directories(ingot_test_support PUBLIC .)
target_link_libraries(ingot_test_support PUBLIC ingot_internal GTest::gmock GTest::gtest_main)
# Tests spend their time in the library, and compile much faster with less optimisation.
target_compile_options(ingot_test_support PUBLIC -O1)
target_precompile_headers(ingot_test_support PRIVATE ${INGOT_COMMON_HEADERS} <gmock/gmock.h>)

list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "fuzz/mutator")
  add_executable(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE ingot_test_support)
  target_precompile_headers(test_${folder} REUSE_FROM ingot_test_support)
  set(report --gtest_output=xml:${PROJECT_BINARY_DIR}/reports/${folder})
  add_test(NAME ${folder} COMMAND test_${folder} --gtest_filter=-*/webgpu* ${report}.xml)
  set_tests_properties(${folder} PROPERTIES FAIL_REGULAR_EXPRESSION "Validation Error")
  # Vulkan's validation layer would judge the SPIR-V that wgpu-native generates, and finds faults in
  # it that are not ours to mend. WebGPU validates our use of it by itself.
  add_test(NAME ${folder}_webgpu COMMAND test_${folder} --gtest_filter=*/webgpu* ${report}_webgpu.xml)
  set_tests_properties(${folder}_webgpu PROPERTIES ENVIRONMENT_MODIFICATION VK_INSTANCE_LAYERS=unset:)
endforeach()

target_link_libraries(test_device PRIVATE hwy::hwy)
target_link_libraries(test_quantized PRIVATE hwy::hwy)
target_link_libraries(test_fuzz PRIVATE ingot_server)
set_source_files_properties(fuzz/targets.cpp PROPERTIES COMPILE_DEFINITIONS
  INGOT_REPLY_TEMPLATES="${CMAKE_CURRENT_SOURCE_DIR}/oracle/templates/replies")
if(INGOT_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz fuzz/entry.cpp fuzz/files.cpp fuzz/mutator.cpp fuzz/targets.cpp)
  target_link_libraries(fuzz PRIVATE ingot_server ingot_test_support)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

# The longest start first.
set_tests_properties(ops ops_webgpu PROPERTIES COST 1000)

add_subdirectory(oracle)
