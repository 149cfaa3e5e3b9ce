# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(embed C)
find_package(isojit 0.1 REQUIRED)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE isojit::isojit)

add_executable(embed-static embed.c)
target_link_libraries(embed-static PRIVATE isojit::static)
