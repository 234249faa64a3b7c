include(${CMAKE_CURRENT_LIST_DIR}/IngotTargets.cmake)

# Where Ingot brought its compiler's C++ library, a program needs that one too: it may be the newer.
cmake_path(SET _ingot_runtime NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../ingot/libstdc++.so.6)
if(EXISTS ${_ingot_runtime} AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
   AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
  set_property(TARGET Ingot::ingot APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${_ingot_runtime})
endif()
unset(_ingot_runtime)

# For ops of one's own.
if(TARGET Ingot::kernel_compiler AND NOT TARGET Ingot::internal)
  cmake_path(SET INGOT_KERNEL_ROOT NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../../include/ingot/internal)
  set(INGOT_GENERATED ${CMAKE_CURRENT_BINARY_DIR}/generated)
  find_program(INGOT_NVCC nvcc)
  if(NOT INGOT_NVCC)
    set(INGOT_NVCC "")
  endif()
  add_library(Ingot::internal INTERFACE IMPORTED)
  target_include_directories(Ingot::internal INTERFACE ${INGOT_KERNEL_ROOT})
  target_link_libraries(Ingot::internal INTERFACE Ingot::ingot)
  include(${CMAKE_CURRENT_LIST_DIR}/Kernels.cmake)
endif()
