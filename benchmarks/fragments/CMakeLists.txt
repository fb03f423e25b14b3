cubind_add_fragments(benchmark_fragments NAME Reduce NAMESPACE cubind::benchmarks SOURCE reduce.cu)

add_executable(new_operator_benchmark new_operator_benchmark.cc)
target_compile_definitions(new_operator_benchmark PRIVATE
  REDUCE_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}/reduce.cu" TOOLKIT="${CUBIND_CUDA_ROOT}")
target_link_libraries(new_operator_benchmark PRIVATE benchmark_fragments CUDA::nvrtc)
# NVRTC opens libnvrtc-builtins by name, which an RPATH helps with and a RUNPATH does not.
target_link_options(new_operator_benchmark PRIVATE LINKER:--disable-new-dtags)

set(mandelbrot ${PROJECT_SOURCE_DIR}/examples/mandelbrot)
cubind_add_fragments(benchmark_fragments NAME Escape NAMESPACE cubind::benchmarks
  SOURCE ${mandelbrot}/escape.cu)
cubind_add_fragments(benchmark_fragments NAME Square NAMESPACE cubind::benchmarks
  SOURCE ${mandelbrot}/square.cu)
add_custom_command(
  OUTPUT whole_mandelbrot.o
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -c -O3 -arch=all-major -Xcompiler -fPIC -I${mandelbrot}
          -o whole_mandelbrot.o ${CMAKE_CURRENT_SOURCE_DIR}/whole_mandelbrot.cu
  DEPENDS whole_mandelbrot.cu ${mandelbrot}/escape.cu ${mandelbrot}/square.cu
  VERBATIM)

add_executable(gpu_benchmark gpu_benchmark.cc whole_mandelbrot.o)
target_compile_definitions(gpu_benchmark PRIVATE MANDELBROT_FOLDER="${mandelbrot}")
target_include_directories(gpu_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(gpu_benchmark PRIVATE benchmark_fragments CUDA::cudart_static)

if(TARGET poly)
  add_executable(launch_benchmark launch_benchmark.cc)
  target_include_directories(launch_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_link_libraries(launch_benchmark PRIVATE poly CUDA::cudart_static)
endif()

add_executable(agent_benchmark agent_benchmark.cc)
target_link_libraries(agent_benchmark PRIVATE cubind::client cubind_test_support)
