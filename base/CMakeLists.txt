# A linker takes a unit whole. Each program needs only a part of these libraries, and the rest would
# make `cubind run` load OpenSSL at every start.
set(CMAKE_UNITY_BUILD OFF)

add_subdirectory(plain)
add_subdirectory(link)

add_library(cubind_values STATIC digest.cc limits.cc status.cc text.cc units.cc version.cc)
target_compile_definitions(cubind_values PRIVATE CUBIND_VERSION="${PROJECT_VERSION}")
target_include_directories(cubind_values PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubind_values PUBLIC
  absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::span absl::statusor absl::str_format
  absl::strings absl::synchronization absl::time OpenSSL::Crypto cubind_plain)

# Apart, so that clients do not load spdlog.
add_library(cubind_log STATIC log.cc)
target_link_libraries(cubind_log PUBLIC cubind_values PRIVATE spdlog::spdlog)

add_subdirectory(os)
add_subdirectory(cuda)
add_subdirectory(manifest)
add_subdirectory(net)

add_library(cubind_base INTERFACE)
target_link_libraries(cubind_base INTERFACE cubind_cuda cubind_manifest cubind_net)
