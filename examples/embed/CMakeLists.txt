cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES C)

find_package(isorun 0.1 CONFIG REQUIRED)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE isorun::runtime)

add_executable(generate generate.c)
target_link_libraries(generate PRIVATE isorun::runtime)
