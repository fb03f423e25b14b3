# libFuzzer targets. They are built only when named, and need Clang:
#
#   CXX=clang++ cmake -B build-fuzz -G Ninja -DCUBIND_SANITIZE=address,undefined,fuzzer-no-link
#   ninja -C build-fuzz dropin_frames_fuzz && build-fuzz/tests/dropin_frames_fuzz -max_total_time=60

# cubind_add_fuzzer(<name> <library>...) makes a program of <name>.cc.
function(cubind_add_fuzzer name)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endfunction()

cubind_add_fuzzer(dropin_frames_fuzz cubind_dropin)
