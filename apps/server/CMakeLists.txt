# Only the header: the package's own target would link TLS and compression libraries.
find_path(INGOT_HTTPLIB_HEADERS httplib.h REQUIRED)

file(GLOB chat_files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS chat/*.html chat/*.css chat/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${chat_files})
foreach(name IN LISTS chat_files)
  file(READ ${name} text)
  string(APPEND chat_rows "{\"/${name}\", R\"file(${text})file\"},\n")
endforeach()
file(CONFIGURE OUTPUT chat_files.inc @ONLY CONTENT "@chat_rows@")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ingot_server STATIC ${sources})
target_include_directories(ingot_server PUBLIC ..)
target_include_directories(ingot_server SYSTEM PRIVATE ${INGOT_HTTPLIB_HEADERS} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ingot_server PUBLIC ingot_internal $<$<PLATFORM_ID:Windows>:ws2_32>)
target_precompile_headers(ingot_server PRIVATE ${INGOT_COMMON_HEADERS})
target_compile_options(ingot_server PRIVATE -O1)
