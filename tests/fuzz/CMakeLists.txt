# libFuzzer targets. They need Clang, and are built only when named, as scripts/fuzz does.

# cubind_add_fuzzer(<name> <library>...) makes a program of <name>.cc.
function(cubind_add_fuzzer name)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endfunction()

cubind_add_fuzzer(container_fuzz cubind_link)
cubind_add_fuzzer(wire_fuzz cubind_programs)
cubind_add_fuzzer(entry_fuzz cubind_local_cache cubind_server_tool)
cubind_add_fuzzer(pack_fuzz cubind_pack)
cubind_add_fuzzer(tool_call_fuzz cubind_programs)
cubind_add_fuzzer(options_fuzz cubind_base)
# These two need nothing else of their libraries.
target_sources(options_fuzz PRIVATE ../../client/service/files/include_scan.cc ../../server/pch/prologue.cc)
