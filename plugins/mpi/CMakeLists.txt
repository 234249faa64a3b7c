# MPI's implementations differ in their binary interface, so the one that is found is linked into a
# plugin. The program loads that only under mpirun, and starts on machines without MPI.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(NOTICE "Building without MPI")
  return()
endif()

add_library(ingot_mpi MODULE mpi_group.cpp)
target_include_directories(ingot_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ingot_mpi PRIVATE MPI::MPI_CXX)
