// Runs each cipher and hash over one buffer, with pass counts that even out their times.
#include "common/inputs.h"
#include <tomcrypt.h>

enum { SIZE = 88 << 10 };
static unsigned char data[SIZE], key[32];

static void require(int status) {
  if (status != CRYPT_OK)
    exit(1);
}

static void run_cipher(const struct ltc_cipher_descriptor *cipher, int passes) {
  symmetric_key schedule;
  int key_size = 24;
  require(cipher->keysize(&key_size));
  require(cipher->setup(key, key_size, 0, &schedule));
  for (int pass = 0; pass < passes; pass++)
    for (int at = 0; at < SIZE; at += cipher->block_length)
      cipher->ecb_encrypt(data + at, data + at, &schedule);
  checksum_bytes(data, SIZE);
  for (int pass = 0; pass < passes; pass++)
    for (int at = 0; at < SIZE; at += cipher->block_length)
      cipher->ecb_decrypt(data + at, data + at, &schedule);
  checksum_bytes(data, SIZE);
}

static void run_hash(const struct ltc_hash_descriptor *hash, int passes) {
  hash_state state;
  unsigned char digest[64];
  require(hash->init(&state));
  for (int pass = 0; pass < passes; pass++)
    require(hash->process(&state, data, SIZE));
  require(hash->done(&state, digest));
  checksum_bytes(digest, hash->hashsize);
}

static void run_streams(void) {
  chacha_state chacha;
  rc4_state rc4;
  sober128_state sober;
  poly1305_state poly;
  unsigned char tag[16];
  unsigned long tag_size = sizeof tag;
  require(chacha_setup(&chacha, key, 32, 20));
  require(chacha_ivctr32(&chacha, key, 12, 1));
  require(rc4_stream_setup(&rc4, key, 16));
  require(sober128_stream_setup(&sober, key, 16));
  require(poly1305_init(&poly, key, 32));
  for (int pass = 0; pass < 121; pass++) {
    require(chacha_crypt(&chacha, data, SIZE, data));
    require(rc4_stream_crypt(&rc4, data, SIZE / 2, data));
    require(sober128_stream_crypt(&sober, data, SIZE, data));
    require(poly1305_process(&poly, data, SIZE));
  }
  require(poly1305_done(&poly, tag, &tag_size));
  checksum_bytes(tag, tag_size);
}

int main(void) {
  fill_random(data, SIZE);
  fill_random(key, sizeof key);
  run_cipher(&aes_desc, 32);
  run_cipher(&anubis_desc, 24);
  run_cipher(&blowfish_desc, 18);
  run_cipher(&camellia_desc, 14);
  run_cipher(&cast5_desc, 14);
  run_cipher(&des3_desc, 3);
  run_cipher(&kasumi_desc, 7);
  run_cipher(&khazad_desc, 20);
  run_cipher(&kseed_desc, 9);
  run_cipher(&noekeon_desc, 20);
  run_cipher(&rc2_desc, 5);
  run_cipher(&rc5_desc, 24);
  run_cipher(&rc6_desc, 26);
  run_cipher(&safer_sk128_desc, 7);
  run_cipher(&saferp_desc, 5);
  run_cipher(&skipjack_desc, 3);
  run_cipher(&twofish_desc, 24);
  run_cipher(&xtea_desc, 10);
  print_checksum("ciphers");
  run_hash(&blake2b_512_desc, 90);
  run_hash(&blake2s_256_desc, 60);
  run_hash(&md2_desc, 2);
  run_hash(&md4_desc, 120);
  run_hash(&md5_desc, 80);
  run_hash(&rmd128_desc, 60);
  run_hash(&rmd160_desc, 40);
  run_hash(&rmd256_desc, 60);
  run_hash(&rmd320_desc, 40);
  run_hash(&sha1_desc, 70);
  run_hash(&sha256_desc, 35);
  run_hash(&sha512_desc, 50);
  run_hash(&sha3_256_desc, 25);
  run_hash(&tiger_desc, 80);
  run_hash(&whirlpool_desc, 18);
  print_checksum("hashes");
  run_streams();
  print_checksum("streams");
  return 0;
}
