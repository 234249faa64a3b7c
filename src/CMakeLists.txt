# Sources are found by pattern, so that a new op or model family touches only its own folder.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/os/posix/[^/]*$")
else()
  list(FILTER sources EXCLUDE REGEX "/os/windows/[^/]*$")
endif()

if(INGOT_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(INGOT_CUDA AND CUDAToolkit_NVCC_EXECUTABLE AND CUDAToolkit_FOUND)
  set(INGOT_NVCC ${CUDAToolkit_NVCC_EXECUTABLE} CACHE INTERNAL "")
  # By default, for the GPUs of this machine, whose driver may be older than nvcc.
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE installed ERROR_QUIET)
  string(REGEX MATCHALL "(7\\.5|[89]\\.[0-9]|1[0-9]\\.[0-9])\n" installed "${installed}")
  string(REGEX REPLACE "[.\n]" "" installed "${installed}")
  list(REMOVE_DUPLICATES installed)
  set(INGOT_MACHINE_CODE "${installed}" CACHE STRING
      "The compute capabilities that get machine code beside the PTX, such as 75;86")
  list(JOIN INGOT_MACHINE_CODE "," capabilities)
  set_source_files_properties(device/cuda/cuda_driver.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                              COMPILE_DEFINITIONS "INGOT_MACHINE_CODE=${capabilities}")
  find_path(INGOT_CUDNN_HEADERS cudnn.h PATH_SUFFIXES cudnn/include)
  find_path(INGOT_CUDNN_FRONTEND cudnn_frontend.h PATH_SUFFIXES cudnn/include)
  list(FILTER sources EXCLUDE REGEX "/(cuda|nccl|cublas)_absent\\.cpp$")
else()
  unset(INGOT_NVCC CACHE)
  message(NOTICE "Building without the CUDA device")
  list(FILTER sources EXCLUDE REGEX "/(cuda_(backend|context|copies|driver|libraries)|nccl|cublas)\\.cpp$")
endif()
if(INGOT_NVCC AND INGOT_CUDNN_HEADERS AND INGOT_CUDNN_FRONTEND)
  list(FILTER sources EXCLUDE REGEX "/cudnn_absent\\.cpp$")
  set_source_files_properties(
    ops/attention/cudnn_graph.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_OPTIONS "-O0;-isystem${INGOT_CUDNN_HEADERS};-isystem${INGOT_CUDNN_FRONTEND}")
else()
  list(FILTER sources EXCLUDE REGEX "/cudnn(_graph)?\\.cpp$")
endif()

# Only headers: the drivers and NVIDIA's libraries are loaded at run time.
find_path(INGOT_VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)
find_path(INGOT_WEBGPU_HEADERS wgpu.h REQUIRED)
find_path(INGOT_VMA_HEADERS vma/vk_mem_alloc.h REQUIRED)

# Shared, so that what it depends on is no concern of the programs that link it.
add_library(ingot SHARED ${sources})
set_target_properties(ingot PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR} VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(ingot PRIVATE -fno-semantic-interposition)
add_library(Ingot::ingot ALIAS ingot)
target_compile_features(ingot PUBLIC cxx_std_20)
target_include_directories(ingot PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_link_libraries(ingot PRIVATE fmt::fmt hwy::hwy nlohmann_json::nlohmann_json PkgConfig::PCRE2
                                    Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ingot SYSTEM PRIVATE ${INGOT_VULKAN_HEADERS} ${INGOT_VMA_HEADERS}
                                                ${INGOT_WEBGPU_HEADERS} ${CUDAToolkit_INCLUDE_DIRS})
target_precompile_headers(ingot PRIVATE ${INGOT_COMMON_HEADERS})
# Neither changes a result, and without them loops with a square root or a choice stay scalar.
target_compile_options(ingot PRIVATE -fno-math-errno -fno-trapping-math)
# Each instruction set that Highway builds for costs compile time; these add nothing for f32, or
# have vectors of unknown size, which cannot be members.
target_compile_definitions(
  ingot PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)")

include(${PROJECT_SOURCE_DIR}/cmake/Families.cmake)
ingot_list_families(ingot ${CMAKE_CURRENT_SOURCE_DIR}/families)

include(${PROJECT_SOURCE_DIR}/cmake/Kernels.cmake)
file(GLOB kernel_sources CONFIGURE_DEPENDS ops/*/*.slang ops/*/*.cu)
ingot_add_kernels(ingot ${kernel_sources})

# What the program, the tests and outside ops link, to reach the library's internal headers too.
add_library(ingot_internal INTERFACE)
target_include_directories(ingot_internal INTERFACE . ${INGOT_GENERATED})
add_library(Ingot::internal ALIAS ingot_internal)
target_include_directories(ingot_internal SYSTEM INTERFACE ${INGOT_VULKAN_HEADERS})
target_link_libraries(ingot_internal INTERFACE ingot fmt::fmt nlohmann_json::nlohmann_json
                                               Threads::Threads)

add_subdirectory(os)
add_subdirectory(formats)
add_subdirectory(media)
