find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
target_link_libraries(ingot PRIVATE PkgConfig::PCRE2)

pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
target_link_libraries(ingot PRIVATE PkgConfig::UTF8PROC)
