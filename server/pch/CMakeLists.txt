add_library(cubind_server_pch STATIC pch.cc pch_pool.cc prologue.cc)
target_link_libraries(cubind_server_pch PUBLIC cubind_server_caller)
