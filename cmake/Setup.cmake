# Puts the pinned dependencies where find_package looks, so that FetchContent and pip need no step
# before them.

set(default_folder ${PROJECT_BINARY_DIR}/deps)
if(DEFINED ENV{INGOT_DEPS})
  set(default_folder $ENV{INGOT_DEPS})
endif()
set(INGOT_DEPS ${default_folder} CACHE PATH "Where scripts/setup installs the dependencies")

# pip isolates a build through PYTHONPATH, which would hide the packages of the script's own Python.
execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH INGOT_DEPS=${INGOT_DEPS}
                        ${PROJECT_SOURCE_DIR}/scripts/setup COMMAND_ERROR_IS_FATAL ANY)
list(PREPEND CMAKE_PREFIX_PATH ${INGOT_DEPS} ${INGOT_DEPS}/slang/slangtorch)
