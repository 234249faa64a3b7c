# PCRE2 as its NON-AUTOTOOLS-BUILD describes, because its own configure step takes longer under
# Emscripten than compiling does.

set(prepared ${CMAKE_CURRENT_BINARY_DIR}/pcre2)
configure_file(${INGOT_PCRE2}/config.h.generic ${prepared}/config.h COPYONLY)
configure_file(${INGOT_PCRE2}/pcre2.h.generic ${prepared}/pcre2.h COPYONLY)
configure_file(${INGOT_PCRE2}/pcre2_chartables.c.dist ${prepared}/pcre2_chartables.c COPYONLY)

file(GLOB pcre2_sources ${INGOT_PCRE2}/pcre2_*.c)
list(FILTER pcre2_sources EXCLUDE REGEX
     "_(convert|dfa_match|dftables|fuzzsupport|jit_test|serialize|substitute)\\.c$")

add_library(pcre2 STATIC ${pcre2_sources} ${prepared}/pcre2_chartables.c)
target_include_directories(pcre2 SYSTEM PUBLIC ${prepared} PRIVATE ${INGOT_PCRE2})
target_compile_definitions(pcre2 PRIVATE HAVE_CONFIG_H SUPPORT_UNICODE PCRE2_CODE_UNIT_WIDTH=8)
target_compile_options(pcre2 PRIVATE -w)
