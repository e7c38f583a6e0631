#!/bin/sh
# Builds the emulator as both of CUDA's libraries, libcuda.so and libnvrtc.so, in the directory $1.
set -eu
clang++-22 -w -std=c++17 -shared -fPIC -DSCRATCH="\"$1\"" "$(dirname "$0")/cuda_emulator.cpp" -Wl,-soname,libcuda.so -o "$1/libcuda.so"
clang-22 -shared -xc /dev/null -Wl,--no-as-needed,-soname,libnvrtc.so -L"$1" -lcuda -o "$1/libnvrtc.so"
