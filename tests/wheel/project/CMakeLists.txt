cmake_minimum_required(VERSION 3.25)
project(app CXX)

find_package(cubind REQUIRED)
add_executable(app app.cc)
target_link_libraries(app PRIVATE cubind::client)
