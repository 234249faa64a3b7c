# ingot_add_kernels(TARGET SOURCE...) compiles kernel sources and embeds them in a target.
# tools/kernel_compiler/source.h describes a source.

find_program(INGOT_SLANGC slangc REQUIRED)

file(GLOB compiler_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/kernel_compiler/*.cpp)
add_executable(kernel_compiler EXCLUDE_FROM_ALL ${compiler_sources})
target_compile_options(kernel_compiler PRIVATE -O1)
target_link_libraries(kernel_compiler PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

# Adds the modules and headers that a source reads, directly or not, to a list.
function(ingot_add_imports source list_name)
  set(root ${Ingot_SOURCE_DIR}/src)
  cmake_path(GET source PARENT_PATH folder)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} lines REGEX "^(__exported )?import |^#include \"ops/")
  foreach(line IN LISTS lines)
    if(line MATCHES "import ([a-z_]+)")
      set(module ${folder}/${CMAKE_MATCH_1}.slang)
      if(NOT EXISTS ${module})
        set(module ${root}/ops/shared/${CMAKE_MATCH_1}.slang)
      endif()
    elseif(line MATCHES "\"(.*)\"")
      set(module ${root}/${CMAKE_MATCH_1})
    endif()
    if(NOT module IN_LIST ${list_name})
      list(APPEND ${list_name} ${module})
      ingot_add_imports(${module} ${list_name})
    endif()
  endforeach()
  set(${list_name} ${${list_name}} PARENT_SCOPE)
endfunction()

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

    set(needs ${root}/ops/shared/conversions.cuh ${root}/ops/shared/overlap.cuh
              ${root}/ops/shared/rows.cuh)
    ingot_add_imports(${source} needs)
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
      COMMENT "Compiling kernels of ${name}"
      VERBATIM)
  endforeach()
  target_include_directories(${target} PRIVATE ${generated})
endfunction()
