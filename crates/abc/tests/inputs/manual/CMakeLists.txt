cmake_minimum_required(VERSION 3.20)
project(reader C)
add_executable(prog main.c src/filter.c)
