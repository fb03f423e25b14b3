add_library(cubind_server_admin STATIC
  catalogue.cc entries.cc explain.cc export.cc import.cc rebuild.cc status.cc warm.cc)
target_link_libraries(cubind_server_admin PUBLIC cubind_server_request)
