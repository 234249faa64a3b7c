# ingot_add_kernels(TARGET SOURCE...) compiles kernel sources and embeds them in a target.
# tools/kernel_compiler/source.h describes a source.

find_program(INGOT_SLANGC slangc REQUIRED)

file(GLOB compiler_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/kernel_compiler/*.cpp)
add_executable(kernel_compiler EXCLUDE_FROM_ALL ${compiler_sources}
                               ${PROJECT_SOURCE_DIR}/src/core/cache_folder.cpp)
target_include_directories(kernel_compiler PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(kernel_compiler PRIVATE -O1)
target_link_libraries(kernel_compiler PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

function(ingot_add_kernels target)
  set(root ${Ingot_SOURCE_DIR}/src)
  set(generated ${Ingot_BINARY_DIR}/generated)
  if(INGOT_KERNELS)
    set(generated ${INGOT_KERNELS})
  endif()

  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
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

    set(needs)
    # CUDA C++ includes the generated header of the source that it specializes.
    file(STRINGS ${source} base REGEX "^// specializes: ")
    if(base AND source MATCHES "\\.cu$")
      string(REPLACE "// specializes: " "" base "${base}")
      list(APPEND needs ${generated}/kernels/${base}.h)
    endif()

    add_custom_command(
      OUTPUT ${outputs}
      COMMAND kernel_compiler ${source} ${root} ${generated} ${INGOT_SLANGC} ${INGOT_NVCC}
      DEPENDS kernel_compiler ${source} ${needs}
      DEPFILE ${generated}/kernels/${name}.d
      COMMENT "Compiling kernels of ${name}"
      VERBATIM)
  endforeach()
  target_include_directories(${target} PRIVATE ${generated})
endfunction()
