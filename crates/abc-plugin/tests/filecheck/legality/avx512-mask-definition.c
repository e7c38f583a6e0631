// LLVM 22's X86CompressEVEX deletes the definition of a mask register that a `kshift` still reads.
// The BASELINE run checks for that bug. If it fails, LLVM is fixed: remove the workaround.
//
// RUN: clang recipe=align-function prefix=FIXED -march=znver4
// RUN: clang recipe= prefix=BASELINE -march=znver4

// FIXED-NOT: kshift
// FIXED: vpmovq2m {{.*}}, %k
// BASELINE-NOT: %k
// BASELINE: kshift
void convert(unsigned long *restrict source, __int128 *restrict target, unsigned long count) {
  for (unsigned long i = 0; i < count; i++) {
    __int128 magnitude = source[i] & ~0ul >> 1;
    __int128 value = (long)source[i] < 0 ? -magnitude : magnitude;
    target[i] = source[i] ? value : 0;
  }
}
