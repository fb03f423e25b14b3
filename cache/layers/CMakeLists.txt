add_library(cubind_layers STATIC layers.cc layer_sets.cc pack_shelf.cc seal_files.cc shared_tier.cc)
target_link_libraries(cubind_layers PUBLIC
  cubind_bucket cubind_folder_cache cubind_itinerary cubind_local_cache cubind_pack cubind_valkey)
