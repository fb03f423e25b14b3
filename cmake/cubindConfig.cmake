# find_package(cubind) gives the target cubind::client, and the functions cubind_add_fragments,
# cubind_add_headers and cubind_install_runtime.

include("${CMAKE_CURRENT_LIST_DIR}/cubindTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Fragments.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Headers.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Runtime.cmake")
