enable_language(C)

add_executable(rows_on_host rows_on_host.c)
target_link_libraries(rows_on_host PRIVATE Ingot::ingot)
add_test(NAME rows_on_host COMMAND rows_on_host)
# log(1 + 1/e + 1/e^2 + 1/e^3) and log(4) have this mean.
set_tests_properties(rows_on_host PROPERTIES PASS_REGULAR_EXPRESSION
                     "mean loss 0.9132 over 2 targets.*0.25 0.25 0.25 -0.75")

if(INGOT_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(TARGET CUDA::cudart_static)
  add_executable(rows_on_cuda rows_on_cuda.cpp)
  target_link_libraries(rows_on_cuda PRIVATE Ingot::ingot CUDA::cudart_static)
endif()
