# Only libcurl's header is needed: the library is loaded when a download starts.
find_package(CURL 7.85 REQUIRED)
target_include_directories(ingot SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
