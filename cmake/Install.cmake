# What `cmake --install`, CPack and pip give. All of it can be moved to another folder.

include(CMakePackageConfigHelpers)

# The pinned compiler adds its own folder to a search path, which CMake would otherwise keep.
function(ingot_install target folder search_path)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${search_path}")
  install(TARGETS ${target} ${ARGN} DESTINATION ${folder})
  set(file "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/$<TARGET_FILE_NAME:${target}>")
  install(CODE "file(RPATH_SET FILE \"${file}\" NEW_RPATH \"${search_path}\")")
endfunction()

install(FILES LICENSE DESTINATION share/doc/ingot)

# Copies a library from scripts/setup under the name that the loader asks for, with its licence.
function(ingot_bundle package file_pattern)
  file(GLOB library ${INGOT_DEPS}/lib/${file_pattern})
  if(library)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} library)
    install(FILES ${library} DESTINATION lib/ingot RENAME ${name})
  endif()
  file(GLOB record ${INGOT_DEPS}/conda-meta/${package}-[0-9]*.json)
  file(READ ${record} record)
  string(JSON unpacked GET "${record}" extracted_package_dir)
  install(DIRECTORY ${unpacked}/info/licenses/ DESTINATION share/doc/ingot/licences/${package}
          OPTIONAL)
endfunction()

if(INGOT_SETUP)
  ingot_bundle(fmt libfmt.so.??)
  ingot_bundle(libhwy libhwy.so.?)
  ingot_bundle(pcre2 libpcre2-8.so.?)
  ingot_bundle(libutf8proc libutf8proc.so.?)
  ingot_bundle(wgpu-native libwgpu_native.so)
  foreach(header_only nlohmann_json cli11 cpp-httplib vulkan-memory-allocator)
    ingot_bundle(${header_only} none)
  endforeach()
  cmake_path(IS_PREFIX INGOT_DEPS ${CMAKE_CXX_COMPILER} uses_pinned_compiler)
  if(uses_pinned_compiler)
    ingot_bundle(libstdcxx libstdc++.so.?)
    ingot_bundle(libgcc libgcc_s.so.?)
  endif()
endif()

# Arrow's libraries are found only where the loader looks, as they would treble an archive.
if(TARGET ingot_parquet)
  ingot_install(ingot_parquet lib "$ORIGIN/ingot" LIBRARY)
endif()

if(SKBUILD)
  ingot_install(ingot lib "$ORIGIN/ingot" LIBRARY NAMELINK_SKIP)
  ingot_install(_native . "$ORIGIN/lib")
  return()
endif()

ingot_install(ingot lib "$ORIGIN/ingot" EXPORT IngotTargets)
target_include_directories(ingot INTERFACE $<INSTALL_INTERFACE:include>)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY docs/ DESTINATION share/doc/ingot)
install(EXPORT IngotTargets NAMESPACE Ingot:: DESTINATION lib/cmake/Ingot)
write_basic_package_version_file(IngotConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/IngotConfig.cmake ${PROJECT_BINARY_DIR}/IngotConfigVersion.cmake
        DESTINATION lib/cmake/Ingot)

if(TARGET ingot_cli)
  ingot_install(ingot_cli bin "$ORIGIN/../lib:$ORIGIN/../lib/ingot")
endif()
if(TARGET ingot_mpi)
  install(TARGETS ingot_mpi LIBRARY DESTINATION lib)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME ingot-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
