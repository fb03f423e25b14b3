# Included by the wheel's build. libcubind.so shares exceptions and strings with the program, so
# unlike the rest it uses the system's libstdc++: the platform's oldest, and only what that lacks
# from the compiler's own.

function(cubind_link_platform_libstdcxx)
  target_link_options(cubind_client PRIVATE -nostdlib++)
  target_link_libraries(cubind_client PRIVATE ${CUBIND_PLATFORM_LIBSTDCXX} -l:libstdc++.a)
endfunction()
cmake_language(DEFER CALL cubind_link_platform_libstdcxx)

# A package that is found later sets this, and the next build would compile all anew with -pthread.
unset(THREADS_HAVE_PTHREAD_ARG CACHE)
