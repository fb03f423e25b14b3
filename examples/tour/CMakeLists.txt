cubind_add_fragments(tour_fragments NAME Iterate NAMESPACE tour SOURCE ../saxpy/iterate.cu)
add_example(tour)
