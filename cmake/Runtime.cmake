# cubind_install_runtime(<target> [DESTINATION <folder>] [COMPONENT <name>] [LIBRARY_ONLY])
#
# Installs cubind in <folder>/cubind-runtime, where <folder> is that of <target> ("lib" unless it is
# named), and has <target> find it there wherever the installation is moved. docs/shipping.md is the
# manual.

include_guard(GLOBAL)
cmake_policy(VERSION 3.25)

function(cubind_install_runtime target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "LIBRARY_ONLY" "DESTINATION;COMPONENT" "")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "cubind_install_runtime: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT TARGET ${target})
    message(FATAL_ERROR "cubind_install_runtime: there is no target ${target}")
  endif()
  if(NOT DEFINED arg_DESTINATION)
    set(arg_DESTINATION lib)
  endif()
  set(component "")
  if(DEFINED arg_COMPONENT)
    set(component COMPONENT ${arg_COMPONENT})
  endif()
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/cubind-runtime/lib")

  # An installation, a bundle and cubind's build folder have one layout.
  set(from "$<TARGET_FILE_DIR:cubind::client>/..")
  set(to "${arg_DESTINATION}/cubind-runtime")
  install(FILES "$<TARGET_FILE:cubind::client>" "$<TARGET_SONAME_FILE:cubind::client>"
          DESTINATION "${to}/lib" ${component})
  set(parts "")
  if(NOT arg_LIBRARY_ONLY)
    install(PROGRAMS "${from}/bin/cubind" DESTINATION "${to}/bin" OPTIONAL ${component})
    list(APPEND parts libexec/cubind lib/cubind share/doc/cubind/third-party)
  endif()
  # Those who link a static library link cubind too.
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "STATIC_LIBRARY")
    list(APPEND parts include/cubind lib/cmake/cubind)
  endif()
  foreach(part IN LISTS parts)
    install(DIRECTORY "${from}/${part}/" DESTINATION "${to}/${part}" USE_SOURCE_PERMISSIONS OPTIONAL
            ${component})
  endforeach()
endfunction()
