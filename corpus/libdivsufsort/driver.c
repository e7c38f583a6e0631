// Sorts, searches and transforms three kinds of input: prose, DNA and text with long repeats.
#include "common/inputs.h"
#include "divsufsort.h"
#include <stdlib.h>

enum { SIZE = 1100000 };
static sauchar_t text[SIZE], transformed[SIZE], restored[SIZE];
static saidx_t suffixes[SIZE];

static void run(const char *label) {
  if (divsufsort(text, suffixes, SIZE) || sufcheck(text, suffixes, SIZE, 0))
    exit(1);
  checksum_bytes(suffixes, sizeof suffixes);
  for (int query = 0; query < 50000; query++) {
    saidx_t first;
    checksum_u64(sa_search(text, SIZE, text + random_below(SIZE - 12), 12, suffixes, SIZE, &first));
    checksum_u64(first);
  }
  saidx_t primary = divbwt(text, transformed, suffixes, SIZE);
  checksum_bytes(transformed, SIZE);
  if (inverse_bw_transform(transformed, restored, suffixes, SIZE, primary))
    exit(1);
  checksum_bytes(restored, SIZE);
  print_checksum(label);
}

int main(void) {
  fill_text(text, SIZE);
  run("prose");
  for (int at = 20000; at < SIZE; at += 1000)
    memcpy(text + at, text + random_below(at - 1000), 950);
  run("repeats");
  for (int at = 0; at < SIZE; at++)
    text[at] = "ACGT"[random_below(4)];
  run("dna");
  return 0;
}
