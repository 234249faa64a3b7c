# tests/package runs these. The folder is a project of its own too, on an installed Ingot.
cmake_minimum_required(VERSION 3.25)
project(IngotExamples LANGUAGES C CXX)
if(NOT TARGET Ingot::ingot)
  find_package(Ingot 0.1 REQUIRED)
endif()

foreach(source character_gru.cpp generate.cpp generate_in_c.c own_model.cpp rows_on_host.c
               stroke_classifier.cpp)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE Ingot::ingot)
endforeach()

# An op needs Slang's compiler.
find_program(INGOT_SLANGC slangc)
if(INGOT_SLANGC AND TARGET Ingot::internal)
  add_executable(own_op own_op/main.cpp own_op/softplus.cpp own_op/softplus_cpu.cpp)
  target_link_libraries(own_op PRIVATE Ingot::internal)
  ingot_add_kernels(own_op own_op/softplus.slang)
endif()

if(INGOT_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(TARGET CUDA::cudart_static)
  add_executable(rows_on_cuda rows_on_cuda.cpp)
  target_link_libraries(rows_on_cuda PRIVATE Ingot::ingot CUDA::cudart_static)
endif()
