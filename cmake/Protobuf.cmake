# cubind_add_proto(<target> <root> <file> [GRPC])
#
# Makes a library of the messages in <root>/<file>, or with GRPC of its services.
function(cubind_add_proto target root file)
  cmake_parse_arguments(PARSE_ARGV 3 arg "GRPC" "" "")
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  string(REGEX REPLACE "\\.proto$" "" stem ${out}/${file})
  if(arg_GRPC)
    set(stem ${stem}.grpc)
    set(generator --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(generator --cpp_out=${out})
  endif()
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc ${generator} -I ${PROJECT_SOURCE_DIR}/proto -I ${root} ${root}/${file}
    DEPENDS ${root}/${file}
    VERBATIM)
  add_library(${target} STATIC ${stem}.pb.cc ${stem}.pb.h)
  target_include_directories(${target} SYSTEM PUBLIC ${out})
  target_compile_options(${target} PRIVATE -w)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()
