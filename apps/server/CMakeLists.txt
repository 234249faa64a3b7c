# Only the header: the package's own target would link TLS and compression libraries.
find_path(INGOT_HTTPLIB_HEADERS httplib.h REQUIRED)

file(READ chat.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS chat.html)
file(CONFIGURE OUTPUT chat_page.h @ONLY CONTENT "constexpr const char* chat_page = R\"page(@page@)page\";\n")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ingot_server STATIC ${sources})
target_include_directories(ingot_server PUBLIC ..)
target_include_directories(ingot_server SYSTEM PRIVATE ${INGOT_HTTPLIB_HEADERS} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ingot_server PUBLIC ingot_internal)
target_precompile_headers(ingot_server PRIVATE ${INGOT_COMMON_HEADERS})
target_compile_options(ingot_server PRIVATE -O1)
