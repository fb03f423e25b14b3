# Fails the build if a file includes a header from a folder that its own may not use.
#
# Included, it makes the target that runs it as a script: cmake -Droot=FOLDER -P Layers.cmake

set(checked base cache cli client server)
if(NOT CMAKE_SCRIPT_MODE_FILE)
  list(TRANSFORM checked PREPEND ${PROJECT_SOURCE_DIR}/)
  list(TRANSFORM checked APPEND /*.[ch]*)
  file(GLOB_RECURSE sources ${checked})
  add_custom_command(
    OUTPUT layers.checked
    COMMAND ${CMAKE_COMMAND} -Droot=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -E touch layers.checked
    DEPENDS ${sources} ${CMAKE_CURRENT_LIST_FILE}
    COMMENT "Checking which way the includes point"
    VERBATIM)
  add_custom_target(cubind_layers_check ALL DEPENDS layers.checked)
  return()
endif()

cmake_policy(VERSION 3.25)

# What code in other people's processes may have: it needs no library but those of C and C++.
set(plain "base/plain/|base/processor/|base/link/")
set(wire "${plain}|client/wire/|cubind/[a-z_]+[.]h")
set(service "${wire}|base/|absl/|cubind/v1/")
set(agent "${service}|client/service/")

# A folder, and how the includes may start beside those of that folder. The first that fits counts.
set(rules
  base/plain/ "base/processor/"
  base/link/ "${plain}"
  base/ "absl/"
  cache/bucket/courier/ "base/plain/|cache/bucket/courier_messages.h"
  cache/ "base/|absl/|cubind/v1/|records.pb.h"
  server/ "base/|absl/|cubind/v1/|cache/|proto/|[a-z.]+pb.h"
  client/include/ "cubind/"
  client/wire/ "${wire}"
  client/service/grpc/ "${service}"
  client/service/files/ "${service}"
  client/service/ "${service}"
  client/agent/compare/ "${service}"
  client/agent/programs/ "${agent}|client/agent/compare/|known_tools.inc"
  client/agent/tools/ "${agent}|client/agent/programs/"
  client/agent/ "${agent}"
  client/guest/library/driver/ "${plain}"
  client/guest/library/local/ "${wire}"
  client/guest/library/ "${wire}"
  client/guest/runner/ "${wire}"
  client/guest/shim/ "${wire}|known_tools.inc"
  client/guest/watch/ "${wire}"
  cli/ "${agent}|proto/|client/agent/launch.h|client/guest/library/driver/")

foreach(top IN LISTS checked)
  file(GLOB_RECURSE sources RELATIVE ${root} ${root}/${top}/*.cc ${root}/${top}/*.h)
  foreach(source IN LISTS sources)
    set(rest ${rules})
    set(folder "^$")
    while(rest AND NOT source MATCHES "^${folder}")
      list(POP_FRONT rest folder allowed)
    endwhile()
    if(NOT source MATCHES "^${folder}")
      message(SEND_ERROR "${source} is in no folder that cmake/Layers.cmake knows")
    endif()
    file(STRINGS ${root}/${source} includes REGEX "^#include \"")
    list(FILTER includes EXCLUDE REGEX "^#include \"(${folder}|${allowed})")
    foreach(include IN LISTS includes)
      message(SEND_ERROR "${source} has ${include}, which cmake/Layers.cmake does not allow there")
    endforeach()
  endforeach()
endforeach()
