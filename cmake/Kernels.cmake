# ingot_add_kernels(TARGET SOURCE...) compiles kernel sources and embeds them in a target.
# tools/kernel_compiler/source.h describes a source.

find_program(INGOT_SLANGC slangc REQUIRED)

if(INGOT_KERNELS)
  set(INGOT_GENERATED ${INGOT_KERNELS} CACHE INTERNAL "")
else()
  set(INGOT_GENERATED ${Ingot_BINARY_DIR}/generated CACHE INTERNAL "")
endif()

file(GLOB compiler_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/kernel_compiler/*.cpp)
add_executable(kernel_compiler EXCLUDE_FROM_ALL ${compiler_sources}
                               ${PROJECT_SOURCE_DIR}/src/core/cache_folder.cpp)
target_include_directories(kernel_compiler PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                   ${PROJECT_SOURCE_DIR}/include)
target_compile_options(kernel_compiler PRIVATE -O1)
target_link_libraries(kernel_compiler PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

# Writes the headers of constants for the Slang files among the sources, and lists them in a variable.
function(ingot_add_constants target generated headers_name)
  set(sources ${ARGN})
  list(FILTER sources INCLUDE REGEX "\\.slang$")
  list(TRANSFORM sources REPLACE ".*/(.*)\\.slang$" "${generated}/kernels/constants/\\1.h"
       OUTPUT_VARIABLE headers)
  set(${headers_name} ${headers} PARENT_SCOPE)
  if(INGOT_KERNELS OR NOT sources)
    return()
  endif()
  target_sources(${target} PRIVATE ${headers})
  add_custom_command(
    OUTPUT ${headers}
    COMMAND kernel_compiler --constants ${generated} ${sources}
    DEPENDS kernel_compiler ${sources}
    COMMENT "Writing the kernels' constants"
    VERBATIM)
endfunction()

function(ingot_add_kernels target)
  set(root ${Ingot_SOURCE_DIR}/src)
  set(generated ${INGOT_GENERATED})

  set(sources)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    list(APPEND sources ${source})
  endforeach()
  ingot_add_constants(${target} ${generated} constants ${sources})
  if(INGOT_NVCC AND NOT INGOT_OLDER_CUDA)
    message(NOTICE "Building CUDA kernels for compute capability 9.0 and later alone")
    set(sampling --sample-older)
  endif()

  foreach(source IN LISTS sources)
    # A source without an entry point is a module. A kernel may use its folder's and the shared ones.
    file(STRINGS ${source} entry_points REGEX "shader\\(\"compute\"\\)|__global__")
    if(NOT entry_points)
      continue()
    endif()

    cmake_path(GET source STEM name)
    set(outputs ${generated}/kernels/${name}.cpp ${generated}/kernels/${name}.h)
    target_sources(${target} PRIVATE ${outputs})
    if(INGOT_KERNELS)
      continue()
    endif()

    # CUDA C++ includes generated headers, which must exist before the compiler can list them.
    set(needs)
    if(source MATCHES "\\.cu$")
      file(STRINGS ${source} base REGEX "^// (specializes|includes): ")
      list(TRANSFORM base REPLACE "// [a-z]+: (.*)" "${generated}/kernels/\\1.h")
      set(needs ${base} ${constants})
    endif()

    add_custom_command(
      OUTPUT ${outputs}
      COMMAND kernel_compiler ${source} ${root} ${generated} ${INGOT_SLANGC} ${INGOT_NVCC} ${sampling}
      DEPENDS kernel_compiler ${source} ${needs}
      DEPFILE ${generated}/kernels/${name}.d
      COMMENT "Compiling kernels of ${name}"
      VERBATIM)
  endforeach()
  target_include_directories(${target} PRIVATE ${generated})
endfunction()
