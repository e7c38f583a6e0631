// Seeded inputs and a checksum, shared by the corpus's C and C++ drivers.
#ifndef ABC_CORPUS_INPUTS_H
#define ABC_CORPUS_INPUTS_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static uint64_t random_state = 0x2545f4914f6cdd1dULL;

static inline uint32_t random_u32(void) {
  random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
  return (uint32_t)(random_state >> 32);
}

static inline uint32_t random_below(uint32_t bound) {
  return (uint32_t)(((uint64_t)random_u32() * bound) >> 32);
}

// Uniform in [0, 1).
static inline double random_unit(void) { return random_u32() / 4294967296.0; }

static inline void fill_random(void *bytes, size_t size) {
  size_t i;
  for (i = 0; i < size; i++)
    ((unsigned char *)bytes)[i] = (unsigned char)(random_u32() >> 24);
}

// Lines of lower-case words whose frequencies fall off as in prose. No terminator is written.
static inline void fill_text(void *bytes, size_t size) {
  static const char letters[] = "eeeettaaooiinnsshrrdlcumwfgypbvk";
  unsigned char *text = (unsigned char *)bytes;
  size_t at = 0;
  while (at < size) {
    uint64_t word = (random_below(2u << random_below(13)) + 1) * 0x9e3779b97f4a7c15ULL;
    int length = 2 + (int)(word >> 61);
    for (; length > 0 && at < size; length--, word >>= 5)
      text[at++] = (unsigned char)letters[word >> 8 & 31];
    if (at < size)
      text[at++] = random_below(12) ? ' ' : '\n';
  }
}

// Interleaved samples: decaying notes on three resonators, over a little noise.
static inline void fill_audio(int16_t *samples, size_t frames, int channels) {
  double level[3] = {0, 0, 0}, slope[3] = {0, 0, 0}, pitch[3] = {0, 0, 0};
  size_t frame;
  int voice, channel;
  for (frame = 0; frame < frames; frame++) {
    if (frame % 3000 == 0) {
      voice = (int)(frame / 3000 % 3);
      pitch[voice] = 0.02 + 0.3 * random_unit();
      level[voice] = 0;
      slope[voice] = 7000;
    }
    for (voice = 0; voice < 3; voice++) {
      level[voice] += pitch[voice] * slope[voice];
      slope[voice] = 0.9997 * slope[voice] - pitch[voice] * level[voice];
    }
    for (channel = 0; channel < channels; channel++)
      samples[frame * channels + channel] =
          (int16_t)(level[0] + level[1] + level[2] / (1 + channel) + random_below(200) - 100);
  }
}

// Interleaved 8-bit pixels: gradients, rings with hard edges, and a little noise.
static inline void fill_image(unsigned char *pixels, int width, int height, int channels) {
  int x, y, channel;
  for (y = 0; y < height; y++)
    for (x = 0; x < width; x++) {
      int dx = x % 160 - 80, dy = y % 120 - 60;
      int ring = (dx * dx + dy * dy) / 900 % 3 * 30;
      for (channel = 0; channel < channels; channel++)
        *pixels++ = (unsigned char)(ring + x * (40 + 30 * (channel % 3)) / width + y * 80 / height +
                                    (int)random_below(8));
    }
}

static uint64_t checksum_state;

static inline void checksum_u64(uint64_t value) {
  checksum_state = (checksum_state ^ value) * 0x9e3779b97f4a7c15ULL;
  checksum_state ^= checksum_state >> 29;
}

static inline void checksum_bytes(const void *bytes, size_t size) {
  const unsigned char *at = (const unsigned char *)bytes;
  uint64_t word;
  for (; size >= 8; size -= 8, at += 8) {
    memcpy(&word, at, 8);
    checksum_u64(word);
  }
  for (; size > 0; size--)
    checksum_u64(*at++);
}

static inline void checksum_double(double value) { checksum_bytes(&value, sizeof value); }

// Prints the checksum of all that was added since the last call.
static inline void print_checksum(const char *label) {
  printf("%s %016llx\n", label, (unsigned long long)checksum_state);
  checksum_state = 0;
}

#endif
