add_library(cubind_driver STATIC driver.cc driver_api.cc process_claim.cc)
target_link_libraries(cubind_driver PUBLIC cubind_base cubind_cuda_headers)
