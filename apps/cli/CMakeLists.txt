find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot_cli ${sources})
set_target_properties(ingot_cli PROPERTIES OUTPUT_NAME ingot)
target_link_libraries(ingot_cli PRIVATE ingot_internal ingot_server CLI11::CLI11)
target_compile_definitions(ingot_cli PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
target_precompile_headers(ingot_cli PRIVATE ${INGOT_COMMON_HEADERS})
# The program spends its time in the library, and compiles much faster with less optimisation.
target_compile_options(ingot_cli PRIVATE -O1)
