if(WIN32)
  target_link_libraries(ingot PRIVATE normaliz shlwapi ws2_32)
  # The C++ interface is for programs from the same compiler, and is exported whole.
  target_compile_definitions(ingot PRIVATE INGOT_BUILDING)
  target_link_options(ingot PRIVATE -Wl,--export-all-symbols)
  return()
endif()

pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
target_link_libraries(ingot PRIVATE PkgConfig::UTF8PROC)

if(NOT APPLE)
  # A linker with a sysroot, as the pinned one has, does not follow the library's own search path.
  get_target_property(hwy_file hwy::hwy LOCATION)
  cmake_path(GET hwy_file PARENT_PATH libraries)
  target_link_options(ingot INTERFACE $<BUILD_INTERFACE:-Wl,-rpath-link,${libraries}>)
endif()
