# Arrow's libraries are large, so they are linked into a plugin that is loaded only for Parquet files.
# scripts/setup takes them from pyarrow, which has no CMake package and only versioned names.
file(GLOB pyarrow ${INGOT_DEPS}/lib/python3.??/site-packages/pyarrow)
find_path(INGOT_PARQUET_HEADERS parquet/arrow/reader.h HINTS ${pyarrow}/include)
find_library(INGOT_PARQUET NAMES libparquet.so.2500 parquet HINTS ${pyarrow})
find_library(INGOT_ARROW NAMES libarrow.so.2500 arrow HINTS ${pyarrow})
if(NOT (INGOT_PARQUET_HEADERS AND INGOT_PARQUET AND INGOT_ARROW))
  message(NOTICE "Building without Parquet")
  return()
endif()

add_library(ingot_parquet MODULE rows.cpp)
target_include_directories(ingot_parquet PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ingot_parquet SYSTEM PRIVATE ${INGOT_PARQUET_HEADERS})
target_link_libraries(ingot_parquet PRIVATE ${INGOT_PARQUET} ${INGOT_ARROW} nlohmann_json::nlohmann_json)
