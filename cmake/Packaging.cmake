# `cpack -G TGZ` makes the relocatable bundle, and `cpack -G DEB` a Debian package.

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_VENDOR cubind)
set(CPACK_PACKAGE_DESCRIPTION
    "Compiles and links CUDA kernels at run time, once, and serves them from a cache.")
set(CPACK_PACKAGE_FILE_NAME cubind-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/BundleLibraries.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER cubind CACHE STRING "The Maintainer field of the .deb")
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)

include(CPack)
