add_executable(oracle_steps steps.cpp)
target_link_libraries(oracle_steps PRIVATE Ingot::ingot)
