add_library(cubind_pack STATIC build_times.cc pack_store.cc pack_writer.cc)
target_link_libraries(cubind_pack PUBLIC cubind_cache)
