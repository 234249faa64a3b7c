# ingot_add_kernels(TARGET SOURCE...) compiles kernel sources and embeds them in a target.
# tools/kernel_compiler/source.h describes a source.
#
# The build and the installed package both set INGOT_KERNEL_ROOT, where the shared modules lie, and
# INGOT_GENERATED, where the output goes; and INGOT_NVCC, unless CUDA is left out.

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
    COMMAND Ingot::kernel_compiler --constants ${generated} ${sources}
    DEPENDS Ingot::kernel_compiler ${sources}
    COMMENT "Writing the kernels' constants"
    VERBATIM)
endfunction()

function(ingot_add_kernels target)
  find_program(INGOT_SLANGC slangc REQUIRED)
  set(root ${INGOT_KERNEL_ROOT})
  set(generated ${INGOT_GENERATED})

  set(sources)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    list(APPEND sources ${source})
  endforeach()
  ingot_add_constants(${target} ${generated} constants ${sources})
  if(INGOT_NVCC AND DEFINED INGOT_OLDER_CUDA AND NOT INGOT_OLDER_CUDA)
    message(NOTICE "Building CUDA kernels for compute capability 9.0 and later alone")
    set(cuda_options --sample-older)
  endif()
  if(INGOT_NVCC)
    list(APPEND cuda_options ${INGOT_MACHINE_CODE})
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
      COMMAND Ingot::kernel_compiler ${source} ${root} ${generated} ${INGOT_SLANGC} ${INGOT_NVCC}
              ${cuda_options}
      DEPENDS Ingot::kernel_compiler ${source} ${needs}
      DEPFILE ${generated}/kernels/${name}.d
      COMMENT "Compiling kernels of ${name}"
      VERBATIM)
  endforeach()
  target_include_directories(${target} PRIVATE ${generated})
endfunction()
