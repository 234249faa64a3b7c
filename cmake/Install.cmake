# What `cmake --install`, CPack and pip give. All of it can be moved to another folder.
# The component `runtime` runs, `development` is for building on it, `bundled` holds the libraries
# that a package manager would bring, and `python`, only if it is asked for, the Python package.

include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)

# The pinned compiler adds its own folder to a search path, which CMake would otherwise keep.
function(ingot_install target folder search_path component)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${search_path}")
  if(component STREQUAL python)
    set(when EXCLUDE_FROM_ALL)
  endif()
  install(TARGETS ${target} ${ARGN} DESTINATION ${folder} COMPONENT ${component} ${when})
  set(file "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/$<TARGET_FILE_NAME:${target}>")
  if(LINUX)
    install(CODE "file(RPATH_SET FILE \"${file}\" NEW_RPATH \"${search_path}\")"
            COMPONENT ${component} ${when})
  endif()
endfunction()

install(FILES LICENSE DESTINATION share/doc/ingot)

# Copies a library from scripts/setup under the name that the loader asks for, with its licence.
function(ingot_bundle package file_pattern)
  file(GLOB library ${INGOT_DEPS}/lib/${file_pattern})
  if(library)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} library)
    install(FILES ${library} DESTINATION lib/ingot RENAME ${name} COMPONENT bundled)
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

if(APPLE)
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
endif()
set(beside_library "${origin}/ingot:${origin}")

# Arrow's libraries are found only where the loader looks, as they would treble an archive.
if(TARGET ingot_parquet)
  ingot_install(ingot_parquet lib ${beside_library} runtime LIBRARY)
endif()
if(WIN32)
  install(TARGETS ingot EXPORT IngotTargets RUNTIME DESTINATION bin
          ARCHIVE DESTINATION lib COMPONENT development)
else()
  ingot_install(ingot lib ${beside_library} runtime
                EXPORT IngotTargets LIBRARY NAMELINK_COMPONENT development)
endif()
if(TARGET ingot_cli)
  ingot_install(ingot_cli bin "${origin}/../lib/ingot:${origin}/../lib" runtime)
endif()
if(TARGET ingot_mpi)
  install(TARGETS ingot_mpi LIBRARY DESTINATION lib)
endif()
if(TARGET _native)
  ingot_install(_native . "${origin}/lib:${origin}/lib/ingot" python)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
target_include_directories(ingot INTERFACE $<INSTALL_INTERFACE:include>)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY docs/ DESTINATION share/doc/ingot)
install(EXPORT IngotTargets NAMESPACE Ingot:: DESTINATION lib/cmake/Ingot)
write_basic_package_version_file(IngotConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/IngotConfig.cmake ${PROJECT_BINARY_DIR}/IngotConfigVersion.cmake
        DESTINATION lib/cmake/Ingot)

# What an op outside the library compiles against.
if(TARGET kernel_compiler)
  set(internal include/ingot/internal)
  ingot_install(kernel_compiler lib/ingot "${origin}:${origin}/.." development EXPORT IngotTargets)
  install(FILES cmake/Kernels.cmake DESTINATION lib/cmake/Ingot)
  foreach(folder core device/cpu ops/shared)
    install(DIRECTORY src/${folder}/ DESTINATION ${internal}/${folder} PATTERN *.cpp EXCLUDE)
  endforeach()
  install(DIRECTORY ${INGOT_GENERATED}/kernels/constants DESTINATION ${internal}/kernels)
  foreach(header fmt/base.h hwy/aligned_allocator.h hwy/base.h hwy/detect_compiler_arch.h
                 hwy/highway_export.h hwy/per_target.h)
    find_file(found ${header} REQUIRED NO_CACHE)
    cmake_path(GET header PARENT_PATH library)
    install(FILES ${found} DESTINATION ${internal}/${library})
    unset(found)
  endforeach()
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  string(TOLOWER ingot-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
         CPACK_PACKAGE_FILE_NAME)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
