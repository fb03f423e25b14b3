# find_package(cubind) gives the target cubind::client and the function cubind_add_fragments.

include("${CMAKE_CURRENT_LIST_DIR}/cubindTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Fragments.cmake")
