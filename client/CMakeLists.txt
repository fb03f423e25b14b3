# Each folder uses only those before it. cmake/Layers.cmake holds them to that.
add_subdirectory(wire)
add_subdirectory(service)
add_subdirectory(agent)
add_subdirectory(guest/library)
add_subdirectory(guest/python)
add_subdirectory(guest/runner)
add_subdirectory(guest/shim)
add_subdirectory(guest/watch)
