find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# From Python 3.12 on, one module serves every later version.
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
get_target_property(nanobind_library _native LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(_native PRIVATE Ingot::ingot)

if(NOT SKBUILD)
  # With build/python on PYTHONPATH, the package works without being installed.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/ingot)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ingot/*.*)
  foreach(file IN LISTS files)
    configure_file(${file} ${file} COPYONLY)
  endforeach()
endif()
