add_subdirectory(fragments)
