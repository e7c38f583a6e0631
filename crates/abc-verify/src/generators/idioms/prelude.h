// The first lines of every program of an idiom family. It is valid C and C++.
#include <stddef.h>
#include <stdint.h>

// The function under test. It gets the recipes.
#define KERNEL __attribute__((noinline))
// Code that prepares inputs and records results. It is not optimised, so it gets no recipe.
#define HARNESS __attribute__((noinline, optnone))

#ifdef __cplusplus
extern "C" {
#endif
// The next number of a fixed pseudo-random sequence.
uint64_t next_random(void);
// Often 0, 1, a power of 2, or a minimum or maximum of an integer type, each plus or minus 1.
uint64_t next_extreme(void);
// An element count up to `limit`: often 0, tiny, or next to a multiple of a vector's length.
size_t next_count(size_t limit);
// Zeroed memory of up to 64 KiB. It usually ends at an unmapped page, or starts after one. A round
// can allocate 16 buffers.
void *allocate(size_t byte_count);
// Fills memory with bytes from the `choice_count` bytes at `choices`, or with any bytes if it is
// null.
void fill_bytes(void *start, size_t byte_count, const char *choices, size_t choice_count);
// Makes the pages of a buffer from `allocate` read-only for the rest of the round.
void protect(const void *buffer);
// Adds a result to the checksum.
void record(uint64_t value);
// Like `record`, but all NaNs are equal.
void record_float(double value);
// The driver calls `testN` for many rounds. After each, it adds every allocated buffer to the
// checksum. It also reports the floating-point exceptions other than `inexact` that the baseline
// build did not raise.
void test0(void), test1(void), test2(void), test3(void), test4(void), test5(void), test6(void),
    test7(void);
#ifdef __cplusplus
}
#endif
