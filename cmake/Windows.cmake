# The dependencies for MinGW's GCC. conda-forge's libraries for Windows are MSVC's, so only those
# with a C interface can be linked, and the others serve as headers.

find_path(INGOT_FMT_HEADERS fmt/format.h REQUIRED)
add_library(fmt::fmt INTERFACE IMPORTED GLOBAL)
target_include_directories(fmt::fmt INTERFACE ${INGOT_FMT_HEADERS})
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

find_path(INGOT_HWY_HEADERS hwy/highway.h REQUIRED)
add_library(hwy::hwy INTERFACE IMPORTED GLOBAL)
target_include_directories(hwy::hwy INTERFACE ${INGOT_HWY_HEADERS})
target_compile_definitions(hwy::hwy INTERFACE HWY_HEADER_ONLY)

find_path(INGOT_PCRE2_HEADERS pcre2.h REQUIRED)
find_library(INGOT_PCRE2 pcre2-8 REQUIRED)
add_library(PkgConfig::PCRE2 INTERFACE IMPORTED GLOBAL)
target_include_directories(PkgConfig::PCRE2 INTERFACE ${INGOT_PCRE2_HEADERS})
target_link_libraries(PkgConfig::PCRE2 INTERFACE ${INGOT_PCRE2})

add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00)
# GCC does not align Windows's stack for AVX, but spills vectors as if it did.
add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
# As much stack as Linux gives, for the parsers' limits on depth.
add_link_options(-Wl,--stack,8388608)
