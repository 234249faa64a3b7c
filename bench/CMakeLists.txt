add_executable(bench_losses losses.cpp)
target_link_libraries(bench_losses PRIVATE Ingot::ingot)

add_executable(bench_perplexity perplexity.cpp)
target_link_libraries(bench_perplexity PRIVATE Ingot::internal)

add_executable(bench_warm warm.cpp)
target_link_libraries(bench_warm PRIVATE Ingot::internal)
