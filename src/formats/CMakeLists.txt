# Only the headers of libcurl, libcrypto and zlib are needed: each is loaded when it is first used.
find_package(CURL 7.85 REQUIRED)
find_path(INGOT_OPENSSL_HEADERS openssl/evp.h REQUIRED)
find_path(INGOT_ZLIB_HEADERS zlib.h REQUIRED)
target_include_directories(ingot SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${INGOT_OPENSSL_HEADERS}
                                                ${INGOT_ZLIB_HEADERS})

if(WIN32 OR APPLE)
  find_library(INGOT_ICONV iconv REQUIRED)
  target_link_libraries(ingot PRIVATE ${INGOT_ICONV})
else()
  # The C library has iconv. Where GNU libiconv's header hides its own, this undoes the renaming.
  set_source_files_properties(
    text_file.cpp TARGET_DIRECTORY ingot PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
    "libiconv_open=iconv_open;libiconv=iconv;libiconv_close=iconv_close")
endif()
