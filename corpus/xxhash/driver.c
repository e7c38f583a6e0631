// Hashes keys of several lengths with each xxHash variant, in one call and as a stream.
#define XXH_STATIC_LINKING_ONLY
#include "common/inputs.h"
#include "xxhash.h"

enum { SIZE = 1 << 16 };
static unsigned char data[SIZE];

static uint64_t fold(XXH128_hash_t hash) { return hash.low64 + 3 * hash.high64; }

static void hash_keys(const char *label, size_t shortest, size_t spread, int count) {
  for (int i = 0; i < count; i++) {
    const unsigned char *key = data + i % 1024;
    size_t size = shortest + (i / 16 & (spread - 1));
    checksum_u64(XXH32(key, size, i) + XXH64(key, size, i) + XXH3_64bits(key, size) +
                 XXH3_64bits_withSeed(key, size, i) + fold(XXH3_128bits(key, size)) +
                 fold(XXH3_128bits_withSeed(key, size, i)));
  }
  print_checksum(label);
}

static void hash_streams(void) {
  static XXH32_state_t state32;
  static XXH64_state_t state64;
  static XXH3_state_t state3, state128;
  for (int round = 0; round < 5000; round++) {
    size_t piece = 300 + round % 3000;
    XXH32_reset(&state32, round);
    XXH64_reset(&state64, round);
    XXH3_64bits_reset(&state3);
    XXH3_128bits_reset_withSeed(&state128, round);
    for (size_t at = 0; at + piece <= SIZE; at += piece) {
      XXH32_update(&state32, data + at, piece);
      XXH64_update(&state64, data + at, piece);
      XXH3_64bits_update(&state3, data + at, piece);
      XXH3_128bits_update(&state128, data + at, piece);
    }
    checksum_u64(XXH32_digest(&state32) + XXH64_digest(&state64) + XXH3_64bits_digest(&state3) +
                 fold(XXH3_128bits_digest(&state128)));
  }
  print_checksum("streams");
}

int main(void) {
  fill_random(data, SIZE);
  hash_keys("short", 1, 128, 3500000);
  hash_keys("medium", 129, 64, 1200000);
  hash_keys("long", 1000, 8192, 100000);
  hash_streams();
  return 0;
}
