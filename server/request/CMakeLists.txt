add_library(cubind_server_request STATIC
  cache_search.cc job_runner.cc miss_log.cc resolver.cc service.cc tiers.cc)
target_link_libraries(cubind_server_request PUBLIC
  cubind_layers cubind_server_ahead cubind_server_run)
