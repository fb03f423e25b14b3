# What `cmake --install` and CPack install.

# Installs each program and shared library under `source_folder` where it is in the build folder,
# since they find each other so. That is why the libraries are in lib/ on every distribution.
function(cubind_install_binaries source_folder)
  get_directory_property(targets DIRECTORY ${source_folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE")
      get_target_property(folder ${target} RUNTIME_OUTPUT_DIRECTORY)
    elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      get_target_property(folder ${target} LIBRARY_OUTPUT_DIRECTORY)
    else()
      continue()
    endif()
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_BINARY_DIR})
    # For dependencies that are not in the system's folders.
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    if(target STREQUAL "cubind_client")
      install(TARGETS ${target} EXPORT cubind DESTINATION ${folder})
    else()
      install(TARGETS ${target} DESTINATION ${folder})
    endif()
  endforeach()

  get_directory_property(children DIRECTORY ${source_folder} SUBDIRECTORIES)
  list(FILTER children EXCLUDE REGEX "/(benchmarks|examples|tests|tests/support)$")
  foreach(child IN LISTS children)
    cubind_install_binaries(${child})
  endforeach()
endfunction()

cubind_install_binaries(${PROJECT_SOURCE_DIR})
install(DIRECTORY client/include/cubind DESTINATION include)
install(DIRECTORY client/guest/python DESTINATION lib/cubind FILES_MATCHING PATTERN *.py
        PATTERN __pycache__ EXCLUDE)
install(FILES proto/cubind/v1/cubind.proto DESTINATION share/cubind/proto/cubind/v1)
install(DIRECTORY docs/ DESTINATION share/doc/cubind)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(cubindConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT cubind NAMESPACE cubind:: FILE cubindTargets.cmake DESTINATION lib/cmake/cubind)
install(FILES cmake/cubindConfig.cmake ${PROJECT_BINARY_DIR}/cubindConfigVersion.cmake
              cmake/Fragments.cmake cmake/Headers.cmake cmake/Runtime.cmake
        DESTINATION lib/cmake/cubind)
install(DIRECTORY cmake/fragments DESTINATION lib/cmake/cubind)
