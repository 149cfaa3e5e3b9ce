# Builds the example against an installed isojit-llvm.
cmake_minimum_required(VERSION 3.20)
project(run LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(isojit-llvm REQUIRED)
add_executable(run run.cpp)
target_link_libraries(run PRIVATE isojit::llvm)
