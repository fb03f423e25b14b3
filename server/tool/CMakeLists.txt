add_library(cubind_server_tool STATIC
  deposited.cc
  differences.cc
  earlier_results.cc
  kinship.cc
  known_fields.cc
  link_plan.cc
  name_traces.cc
  nvjitlink.cc
  nvrtc.cc
  nvrtc_log.cc
  outcome.cc
  plain_words.cc
  recipe_diff.cc
  source.cc
  source_text.cc
  targets.cc
  term_diff.cc
  tool.cc)
target_link_libraries(cubind_server_tool PUBLIC cubind_server_toolchain cubind_worker_channel)
