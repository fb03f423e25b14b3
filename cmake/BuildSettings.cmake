# Compiler settings and output folders for cubind's own targets.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
    set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags for Release builds" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(CUBIND_CCACHE ccache)
  if(CUBIND_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CUBIND_CCACHE})
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Most of a file's cost is in the headers of Abseil, protobuf, gRPC and GoogleTest. So a target is
# compiled as one unit, and its files must not have private names in common.
set(CMAKE_UNITY_BUILD ${CUBIND_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The build folder is laid out as an installation is, so the programs find each other alike.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CUBIND_LIBEXEC_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/cubind)

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
add_link_options(LINKER:--as-needed)
if(CUBIND_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(CUBIND_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${CUBIND_SANITIZE};-fno-sanitize-recover=all;-g1>")
  add_link_options(-fsanitize=${CUBIND_SANITIZE})
else()
  # For libraries. A sanitized one may leave its run-time library to the program.
  set(CUBIND_NO_UNDEFINED LINKER:-z,defs)
endif()
