add_executable(oracle_steps steps.cpp)
target_link_libraries(oracle_steps PRIVATE Ingot::ingot)

add_executable(oracle_library library.cpp)
target_link_libraries(oracle_library PRIVATE Ingot::ingot)
target_include_directories(oracle_library PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(oracle_library PRIVATE -O1)

add_executable(oracle_pipelines pipelines.cpp)
target_link_libraries(oracle_pipelines PRIVATE ingot_internal ${CMAKE_DL_LIBS})

add_executable(oracle_text text.cpp)
target_link_libraries(oracle_text PRIVATE ingot_internal)
target_compile_options(oracle_text PRIVATE -O1)

add_executable(oracle_schemas schemas.cpp)
target_link_libraries(oracle_schemas PRIVATE ingot_internal)

foreach(name failing_calls vendor_driver)
  add_library(oracle_${name} MODULE ${name}.cpp)
  target_link_libraries(oracle_${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(oracle_${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY
                                                  ${PROJECT_BINARY_DIR}/bin)
endforeach()
target_include_directories(oracle_vendor_driver SYSTEM PRIVATE ${INGOT_VULKAN_HEADERS})
