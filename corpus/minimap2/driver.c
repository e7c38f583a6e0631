// Indexes a generated genome with repeats, then maps reads that have 8% errors.
#include "common/inputs.h"
#include "minimap.h"
#include <stdlib.h>

enum { GENOME = 2000000, READS = 950, LONGEST = 10000 };
static char genome[GENOME + 1], bases[2 * LONGEST];

static int generate_read(void) {
  int span = 2000 + random_below(LONGEST - 2000), length = 0;
  const char *source = genome + random_below(GENOME - span);
  for (int at = 0; at < span;) {
    int gap = 1 + random_below(24), error = random_below(3);
    if (gap > span - at)
      gap = span - at;
    memcpy(bases + length, source + at, gap);
    length += gap;
    at += gap + (error != 0);
    if (error != 1)
      bases[length++] = "ACGT"[random_below(4)];
  }
  return length;
}

int main(void) {
  for (int at = 0; at < GENOME; at++)
    genome[at] = "ACGT"[random_below(4)];
  for (int at = 50000; at < GENOME - 1000; at += 5000)
    memcpy(genome + at, genome + 1000 * random_below(40), 1000);

  mm_idxopt_t index_options;
  mm_mapopt_t options;
  mm_set_opt(NULL, &index_options, &options);
  const char *sequence = genome, *name = "genome";
  mm_idx_t *index = mm_idx_str(index_options.w, index_options.k, 0, index_options.bucket_bits, 1,
                               &sequence, &name);
  mm_mapopt_update(&options, index);
  mm_tbuf_t *buffer = mm_tbuf_init();
  for (int read = 0; read < READS; read++) {
    int count, length = generate_read();
    mm_reg1_t *hits = mm_map(index, length, bases, &count, buffer, &options, NULL);
    for (int i = 0; i < count; i++) {
      int fields[] = {hits[i].rs, hits[i].re, hits[i].qs, hits[i].qe, hits[i].score, hits[i].mapq};
      checksum_bytes(fields, sizeof fields);
    }
    free(hits);
  }
  print_checksum("mappings");
  mm_tbuf_destroy(buffer);
  mm_idx_destroy(index);
  return 0;
}
