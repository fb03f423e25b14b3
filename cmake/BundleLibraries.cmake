# Run by CPack on the staged tarball. Copies in the shared libraries that its programs need, with
# their licence notices, and has each file find them relative to itself.

cmake_policy(VERSION 3.25)
if(CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

find_program(patchelf patchelf REQUIRED)
find_program(dpkg_query dpkg-query REQUIRED)
set(root "${CPACK_TEMPORARY_INSTALL_DIRECTORY}")
# Not in lib/ itself, where the user's own program would pick them up.
set(bundled "${root}/lib/cubind/bundled")
set(notices "${root}/share/doc/cubind/third-party")

# Copies the copyright file of the package that `library` belongs to, and the licences it cites.
function(copy_notices library)
  file(REAL_PATH "${library}" real)
  # Debian 12 still lists some of /usr/lib under /lib.
  string(REGEX REPLACE "^/usr/" "/" unmerged "${real}")
  execute_process(COMMAND "${dpkg_query}" --search "${real}" "${unmerged}"
                  OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:, ]+" package "${owner}")
  set(copyright "/usr/share/doc/${package}/copyright")
  if(NOT EXISTS "${copyright}")
    message(FATAL_ERROR "Found no licence notice for ${library}. "
                        "Make the bundle from a build against Debian's or Ubuntu's packages.")
  endif()
  file(READ "${copyright}" text)
  file(WRITE "${notices}/${package}.txt" "${text}")
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" cited "${text}")
  foreach(licence IN LISTS cited)
    cmake_path(GET licence FILENAME name)
    if(EXISTS "${licence}")
      file(COPY_FILE "${licence}" "${notices}/common-licenses/${name}")
    endif()
  endforeach()

  execute_process(COMMAND "${dpkg_query}" --show "--showformat=\${Version}" "${package}"
                  OUTPUT_VARIABLE version)
  cmake_path(GET library FILENAME name)
  file(APPEND "${notices}/INDEX" "${name} ${package} ${version}\n")
endfunction()

# Leaves alone a file that needs none of the bundled libraries, such as the drop-in's shim.
function(point_at_bundled_libraries binary)
  execute_process(COMMAND "${patchelf}" --print-needed "${binary}"
                  OUTPUT_VARIABLE needed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" needed "${needed}")
  cmake_path(GET binary PARENT_PATH folder)
  file(RELATIVE_PATH way "${folder}" "${bundled}")
  foreach(name IN LISTS needed)
    if(EXISTS "${bundled}/${name}")
      execute_process(COMMAND "${patchelf}" --set-rpath "$ORIGIN/${way}" "${binary}"
                      COMMAND_ERROR_IS_FATAL ANY)
      return()
    endif()
  endforeach()
endfunction()

file(GLOB_RECURSE staged "${root}/bin/*" "${root}/lib/*" "${root}/libexec/*")
# The courier's libraries, with an OpenSSL and notices of their own, are there already.
if(EXISTS "${root}/lib/cubind/aws")
  list(FILTER staged EXCLUDE REGEX "/lib/cubind/aws/[^/]+$|/cubind-bucket$")
endif()
set(binaries "")
foreach(path IN LISTS staged)
  file(READ "${path}" magic LIMIT 4 HEX)
  if(magic STREQUAL "7f454c46" AND NOT IS_SYMLINK "${path}")
    list(APPEND binaries "${path}")
  endif()
endforeach()

# The C and C++ run-time libraries must be the host's own.
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${binaries} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+)\\.so")
file(MAKE_DIRECTORY "${bundled}" "${notices}/common-licenses")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE "${library}" "${bundled}/${name}")
  copy_notices("${library}")
  list(APPEND binaries "${bundled}/${name}")
endforeach()
foreach(binary IN LISTS binaries)
  point_at_bundled_libraries("${binary}")
endforeach()
