add_executable(oracle_steps steps.cpp)
target_link_libraries(oracle_steps PRIVATE Ingot::ingot)

add_executable(oracle_text text.cpp)
target_link_libraries(oracle_text PRIVATE ingot_internal)
target_compile_options(oracle_text PRIVATE -O1)
