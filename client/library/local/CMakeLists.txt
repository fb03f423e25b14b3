# Compiles and links in the program's own process, where there is no daemon to ask.
target_sources(cubind_client PRIVATE
  fresh_library.cc
  imports.cc
  library_copy.cc
  local_builder.cc
  local_compile.cc
  local_link.cc
  local_options.cc
  local_toolkit.cc
  watched_disk.cc)
