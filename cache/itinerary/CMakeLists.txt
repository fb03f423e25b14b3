add_library(cubind_itinerary STATIC itineraries.cc itinerary.cc prefetched_store.cc)
target_link_libraries(cubind_itinerary PUBLIC cubind_cache)
