# Sources are found by pattern, so that a new op or model family touches only its own folder.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

add_library(ingot STATIC ${sources})
add_library(Ingot::ingot ALIAS ingot)
target_compile_features(ingot PUBLIC cxx_std_20)
target_include_directories(ingot PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_link_libraries(ingot PRIVATE fmt::fmt hwy::hwy nlohmann_json::nlohmann_json Threads::Threads
                                    ${CMAKE_DL_LIBS})

# What the program and the tests link, to reach the library's internal headers too.
add_library(ingot_internal INTERFACE)
target_include_directories(ingot_internal INTERFACE .)
target_link_libraries(ingot_internal INTERFACE ingot fmt::fmt nlohmann_json::nlohmann_json)

add_subdirectory(formats)
add_subdirectory(text)
