#!/bin/sh
# Joins GCC's TSVC tests, each a program of its own, into one. Their files stay as they are.
set -eu

tar -xf gcc/gcc-12.2.0-dfsg.tar.xz --strip-components=5 --no-same-owner \
  gcc-12.2.0/gcc/testsuite/gcc.dg/vect/tsvc
rm -r gcc
mv tsvc/tsvc.h whole.h

# The header's first part has the arrays and the prototypes. The kernels' file defines the arrays.
sed '/^real_t sum1d(.*{/,$d; /^#pragma GCC/d; /^#define iterations/d' whole.h > arrays.h
sed -E 's/^(__attribute__\(\(aligned|real_t\* )/extern &/' arrays.h > extern_arrays.h
cat > tsvc/tsvc.h <<END
#pragma once
#include "../arrays.h"
#include "../harness.h"
END

# Its functions, with dummy, get another file, where the kernels cannot see into them. driver.c has
# its own run, since the expected checksums hold only for GCC's repeat counts.
{
  echo '#include "extern_arrays.h"'
  sed -n '/^real_t sum1d(.*{/,$p' whole.h | sed '/^void run(/,/^}/d; /^#pragma GCC/d'
} > support.c

grep -v '^#' iterations.txt | while read -r name iterations; do
  cat >&3 <<END
#define iterations $iterations
#define main main_$name
#include "tsvc/vect-tsvc-$name.c"
#undef main
#undef iterations
END
  echo "KERNEL($name)"
done > names.h 3> kernels.c
