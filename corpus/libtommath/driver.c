// Makes an RSA key, signs and verifies with it, then prints a large power in decimal.
#include "common/inputs.h"
#include "tommath.h"
#include <stdlib.h>

static void require(mp_err status) {
  if (status != MP_OKAY)
    exit(1);
}

static mp_err seeded_bytes(void *bytes, size_t size) {
  fill_random(bytes, size);
  return MP_OKAY;
}

static void checksum_number(const mp_int *number) {
  checksum_bytes(number->dp, number->used * sizeof *number->dp);
}

int main(void) {
  static char decimal[100000];
  mp_int p, q, modulus, public_key, private_key, message, signature;
  mp_rand_source(seeded_bytes);
  require(mp_init_multi(&p, &q, &modulus, &public_key, &private_key, &message, &signature, NULL));
  require(mp_prime_rand(&p, 8, 1024, 0));
  require(mp_prime_rand(&q, 8, 1024, 0));
  require(mp_mul(&p, &q, &modulus));
  require(mp_decr(&p));
  require(mp_decr(&q));
  require(mp_lcm(&p, &q, &p));
  mp_set(&public_key, 65537);
  require(mp_invmod(&public_key, &p, &private_key));
  checksum_number(&private_key);
  print_checksum("key");

  for (int round = 0; round < 130; round++) {
    require(mp_rand(&message, modulus.used - 1));
    require(mp_exptmod(&message, &private_key, &modulus, &signature));
    checksum_number(&signature);
    require(mp_exptmod(&signature, &public_key, &modulus, &signature));
    if (mp_cmp(&message, &signature) != MP_EQ)
      return 1;
  }
  print_checksum("signatures");

  require(mp_expt_u32(&modulus, 400, &p));
  checksum_number(&p);
  require(mp_expt_u32(&modulus, 12, &p));
  require(mp_to_radix(&p, decimal, sizeof decimal, NULL, 10));
  checksum_bytes(decimal, strlen(decimal));
  print_checksum("powers");
  mp_clear_multi(&p, &q, &modulus, &public_key, &private_key, &message, &signature, NULL);
  return 0;
}
