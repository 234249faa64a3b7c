include(${CMAKE_CURRENT_LIST_DIR}/IngotTargets.cmake)

# Where Ingot brought its compiler's C++ library, a program needs that one too: it may be the newer.
cmake_path(SET _ingot_runtime NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../ingot/libstdc++.so.6)
if(EXISTS ${_ingot_runtime} AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
   AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
  set_property(TARGET Ingot::ingot APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${_ingot_runtime})
endif()
unset(_ingot_runtime)
