file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
foreach(module IN LISTS modules)
  configure_file(${module} ${PROJECT_BINARY_DIR}/lib/cubind/python/${module} COPYONLY)
endforeach()
