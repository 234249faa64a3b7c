file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kernel_compiler ${sources} ${PROJECT_SOURCE_DIR}/src/core/cache_folder.cpp
                               ${PROJECT_SOURCE_DIR}/src/os/posix/environment.cpp)
add_executable(Ingot::kernel_compiler ALIAS kernel_compiler)
target_include_directories(kernel_compiler PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                   ${PROJECT_SOURCE_DIR}/include)
target_compile_options(kernel_compiler PRIVATE -O1)
target_link_libraries(kernel_compiler PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
