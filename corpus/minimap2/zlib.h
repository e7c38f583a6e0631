// Stands in for zlib, which minimap2 needs only to read files. The driver reads none.
#pragma once
#include <stdio.h>

typedef FILE *gzFile;
#define gzopen fopen
#define gzdopen fdopen
#define gzclose fclose
static inline int gzread(gzFile file, void *bytes, unsigned size) {
  return (int)fread(bytes, 1, size, file);
}
