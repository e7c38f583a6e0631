// Ciphers, hashes and big numbers with Mbed TLS, in phases of about equal time.
#include "common/inputs.h"
#include "mbedtls/aes.h"
#include "mbedtls/arc4.h"
#include "mbedtls/aria.h"
#include "mbedtls/base64.h"
#include "mbedtls/bignum.h"
#include "mbedtls/blowfish.h"
#include "mbedtls/camellia.h"
#include "mbedtls/chacha20.h"
#include "mbedtls/des.h"
#include "mbedtls/gcm.h"
#include "mbedtls/md2.h"
#include "mbedtls/md4.h"
#include "mbedtls/md5.h"
#include "mbedtls/poly1305.h"
#include "mbedtls/ripemd160.h"
#include "mbedtls/sha1.h"
#include "mbedtls/sha256.h"
#include "mbedtls/sha512.h"
#include "mbedtls/xtea.h"
#include <stdlib.h>

enum { SIZE = 4096 };
static unsigned char key[64], iv[16], in[SIZE], out[2 * SIZE];

// True `repeats` times, after which it prints a checksum of the output.
static int phase(const char *label, int repeats) {
  static int done;
  if (done++ < repeats)
    return 1;
  done = 0;
  checksum_bytes(out, sizeof out);
  print_checksum(label);
  return 0;
}

static void check(int status) {
  if (status)
    exit(1);
}

static void ciphers(void) {
  static mbedtls_aes_context aes;
  static mbedtls_aes_xts_context xts;
  static mbedtls_aria_context aria;
  static mbedtls_arc4_context arc4;
  static mbedtls_blowfish_context blowfish;
  static mbedtls_camellia_context camellia;
  static mbedtls_des_context des;
  static mbedtls_des3_context des3;
  static mbedtls_gcm_context gcm;
  static mbedtls_xtea_context xtea;
  check(mbedtls_aes_xts_setkey_enc(&xts, key, 256));
  check(mbedtls_aria_setkey_enc(&aria, key, 128));
  check(mbedtls_blowfish_setkey(&blowfish, key, 128));
  check(mbedtls_camellia_setkey_enc(&camellia, key, 128));
  check(mbedtls_des3_set3key_enc(&des3, key));
  check(mbedtls_gcm_setkey(&gcm, MBEDTLS_CIPHER_ID_AES, key, 128));
  mbedtls_arc4_setup(&arc4, key, 16);
  mbedtls_xtea_setup(&xtea, key);
  while (phase("aes keys", 130000))
    check(mbedtls_aes_setkey_dec(&aes, key, 256));
  while (phase("des keys", 110000))
    check(mbedtls_des_setkey_enc(&des, key));
  while (phase("aes", 500))
    check(mbedtls_aes_crypt_cbc(&aes, MBEDTLS_AES_DECRYPT, SIZE, iv, in, out));
  while (phase("xts", 1200))
    check(mbedtls_aes_crypt_xts(&xts, MBEDTLS_AES_ENCRYPT, SIZE, iv, in, out));
  while (phase("gcm", 1000))
    check(mbedtls_gcm_crypt_and_tag(&gcm, MBEDTLS_GCM_ENCRYPT, 16, iv, 12, in, SIZE, in, out, 16,
                                    out + 16));
  while (phase("aria", 810))
    check(mbedtls_aria_crypt_cbc(&aria, MBEDTLS_ARIA_ENCRYPT, SIZE, iv, in, out));
  while (phase("blowfish", 500))
    check(mbedtls_blowfish_crypt_cbc(&blowfish, MBEDTLS_BLOWFISH_ENCRYPT, SIZE, iv, in, out));
  while (phase("camellia", 600))
    check(mbedtls_camellia_crypt_cbc(&camellia, MBEDTLS_CAMELLIA_ENCRYPT, SIZE, iv, in, out));
  while (phase("des", 360))
    check(mbedtls_des_crypt_cbc(&des, MBEDTLS_DES_ENCRYPT, SIZE, iv, in, out));
  while (phase("triple des", 150))
    check(mbedtls_des3_crypt_cbc(&des3, MBEDTLS_DES_ENCRYPT, SIZE, iv, in, out));
  while (phase("xtea", 330))
    check(mbedtls_xtea_crypt_cbc(&xtea, MBEDTLS_XTEA_ENCRYPT, SIZE, iv, in, out));
  while (phase("arc4", 2700))
    check(mbedtls_arc4_crypt(&arc4, SIZE, in, out));
  while (phase("chacha20", 2700))
    check(mbedtls_chacha20_crypt(key, iv, 0, SIZE, in, out));
}

static void digests(void) {
  static unsigned char decoded[SIZE];
  size_t length = 0, decoded_length;
  while (phase("md2", 33))
    check(mbedtls_md2_ret(in, SIZE, out));
  while (phase("md4", 4200))
    check(mbedtls_md4_ret(in, SIZE, out));
  while (phase("md5", 2400))
    check(mbedtls_md5_ret(in, SIZE, out));
  while (phase("ripemd160", 1800))
    check(mbedtls_ripemd160_ret(in, SIZE, out));
  while (phase("sha1", 3600))
    check(mbedtls_sha1_ret(in, SIZE, out));
  while (phase("sha256", 1700))
    check(mbedtls_sha256_ret(in, SIZE, out, 0));
  while (phase("sha512", 1800))
    check(mbedtls_sha512_ret(in, SIZE, out, 0));
  while (phase("poly1305", 8700))
    check(mbedtls_poly1305_mac(key, in, SIZE, out));
  while (phase("base64 encode", 1100))
    check(mbedtls_base64_encode(out, sizeof out, &length, in, SIZE));
  while (phase("base64 decode", 690))
    check(mbedtls_base64_decode(decoded, SIZE, &decoded_length, out, length));
  check(memcmp(decoded, in, SIZE));
}

static void numbers(void) {
  static mbedtls_mpi a, b, modulus, result;
  check(mbedtls_mpi_read_binary(&a, in, 127));
  check(mbedtls_mpi_read_binary(&b, in + 200, 127));
  check(mbedtls_mpi_read_binary(&modulus, in + 400, 128));
  check(mbedtls_mpi_set_bit(&modulus, 0, 1));
  while (phase("power", 29)) {
    check(mbedtls_mpi_exp_mod(&result, &a, &b, &modulus, NULL));
    check(mbedtls_mpi_write_binary(&result, out, 128));
  }
  while (phase("gcd", 730)) {
    check(mbedtls_mpi_gcd(&result, &a, &modulus));
    check(mbedtls_mpi_write_binary(&result, out, 128));
  }
}

int main(void) {
  fill_random(key, sizeof key);
  fill_random(in, sizeof in);
  ciphers();
  digests();
  numbers();
  return 0;
}
