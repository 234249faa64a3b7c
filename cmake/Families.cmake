# ingot_list_families(TARGET FOLDER) gives a target family_list.h, which names the folder's sources.
function(ingot_list_families target folder)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.cpp)
  list(TRANSFORM names REPLACE "(.*)\\.cpp" "X(\\1)")
  list(JOIN names " " names)
  file(CONFIGURE OUTPUT families/family_list.h CONTENT "#define INGOT_FAMILIES(X) ${names}\n")
  set_source_files_properties(${folder}/shared/list.cpp TARGET_DIRECTORY ${target}
                              PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/families)
endfunction()
