# The library for a browser: one device, no CPU kernels, no threads. It is a project of its own, as
# it has another toolchain. scripts/web configures it.

cmake_minimum_required(VERSION 3.25)
project(IngotWeb LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_BUILD_TYPE MinSizeRel)  # The GPU does the arithmetic, so size counts for more than speed.
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
cmake_path(APPEND root src OUTPUT_VARIABLE library)

set(INGOT_KERNELS "" CACHE PATH "The folder generated/ of a native build")
set(INGOT_HEADERS "" CACHE PATH "Holds the headers of fmt, Highway, nlohmann_json and WebGPU")
foreach(folder INGOT_KERNELS INGOT_HEADERS)
  if(NOT IS_DIRECTORY "${${folder}}")
    message(FATAL_ERROR "${folder} must name a folder. scripts/web sets it.")
  endif()
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${library}/*.cpp runtime/*.cpp text/*.cpp webgpu/*.cpp)
foreach(native "_cpu" "/src/c/[^/]*" "/generate/disk/[^/]*"
               "/device/(cpu|cuda|vulkan)/[^/]*" "/shared/(gemm|simd|simd_rows|host_memory)"
               "/formats/(http|hub|hub_cache|hub_client|hub_hash)" "/src/text/(pattern|unicode)"
               "/core/shared_library" "/os/windows/[^/]*" "/os/posix/(library|program|socket|text)"
               "/src/(media|senses|speech)/[^/]*" "/attention/cudnn_graph"
               "/formats/packed_file" "/reinforce/[^/]*" "/train/objectives/(contrastive|distillation|frozen|policy|preference)"
               "/train/(trainer|data_course|fit_step|checkpoint|weight_hashes|metrics|loss_plot|run_folder|compare)"
               "/train/data/(con|cor|data|ex|match|mixed|nano|open|pack|prep|rec|shard|table|token_)[^/]*")
  list(FILTER sources EXCLUDE REGEX "${native}\\.cpp$")
endforeach()
# A vendor's library gives way to its stand-in.
foreach(source IN LISTS sources)
  if(source MATCHES "(.*)_absent\\.cpp$")
    list(REMOVE_ITEM sources ${CMAKE_MATCH_1}.cpp)
  endif()
endforeach()

# The kernel compiler runs on the host, and its output serves every target.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${library}/ops/*/*.slang ${library}/ops/*/*.cu)
foreach(source IN LISTS kernel_sources)
  cmake_path(GET source STEM name)
  if(EXISTS ${INGOT_KERNELS}/kernels/${name}.cpp)
    list(APPEND sources ${INGOT_KERNELS}/kernels/${name}.cpp)
  endif()
endforeach()

add_executable(runtime ${sources})
include(${root}/cmake/Families.cmake)
ingot_list_families(runtime ${library}/families)
set_target_properties(runtime PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/site/module)
target_include_directories(runtime PRIVATE . ${root}/include ${library} ${INGOT_KERNELS})
target_compile_definitions(runtime PRIVATE FMT_HEADER_ONLY)
target_compile_options(runtime PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# Searched last, as that folder has the host's headers too.
target_compile_options(runtime PRIVATE -fwasm-exceptions -idirafter${INGOT_HEADERS})
target_precompile_headers(runtime PRIVATE <algorithm> <filesystem> <functional> <map> <memory> <span>
                                          <thread> <unordered_map> <vector> <fmt/format.h>)
target_link_libraries(runtime PRIVATE embind)
target_link_options(
  runtime PRIVATE -fwasm-exceptions --no-entry -sJSPI -sEXPORT_ES6 -sENVIRONMENT=worker
  -sEXPORTED_RUNTIME_METHODS=FS -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB
  # No graphics or audio libraries, and no eval, which a page's security policy may forbid.
  -sAUTO_JS_LIBRARIES=0 -sAUTO_NATIVE_LIBRARIES=0 -sDYNAMIC_EXECUTION=0
  # JSPI is a standard by now, and conda-forge's Binaryen is two releases behind the expected one.
  -Wno-experimental -Wno-version-check)
