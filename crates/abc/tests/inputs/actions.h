#define TWICE(code) code code
#define EIGHT_TIMES(code) TWICE(TWICE(TWICE(code)))

void sink(long);
long source(void);

unsigned NAME(stir)(unsigned x, unsigned y) {
  EIGHT_TIMES(TWICE(TWICE(x = (x ^ y) * 79; y += x >> 5;)))
  return x + y;
}

unsigned NAME(call)(unsigned x) { return NAME(stir)(x, x / 3) + 1; }

unsigned NAME(calls)(const unsigned *values, int count) {
  unsigned sum = 0;
  for (int i = 0; i < count; i++)
    sum = NAME(stir)(sum, values[i]);
  return sum;
}

void NAME(scale)(float *restrict out, const float *restrict in, int count) {
  for (int i = 0; i < count; i++)
    out[i] = in[i] * 3;
}

void NAME(widen)(int *restrict out, const unsigned char *restrict in, int count) {
  for (int i = 0; i < count; i++)
    out[i] = in[i] * in[i] + 5;
}

void NAME(halve)(double *restrict out, const double *restrict in, int count) {
  for (int i = 0; i < count; i++)
    out[i] = in[i] / 3;
}

void NAME(rows)(int *out, const int *in, long rows, long columns, long stride) {
  for (long row = 0; row < rows; row++)
    for (long column = 0; column < columns; column++)
      out[row * columns + column] += in[column * stride];
}

unsigned NAME(hash)(const unsigned *values, long count) {
  unsigned hash = 1;
  for (long i = 0; i < count; i++)
    hash = hash * 31 ^ values[i];
  return hash;
}

unsigned NAME(long_hash)(const unsigned *values, long count) {
  unsigned hash = 1;
  for (long i = 0; i < count; i++) {
    TWICE(TWICE(hash = (hash * 31 ^ values[i]) + (hash >> 7);))
  }
  return hash;
}

long NAME(find)(const int *values, long count, int key) {
  for (long i = 0; i < count; i++)
    if (values[i] == key)
      return i;
  return -1;
}

unsigned NAME(rounds)(const unsigned *keys, unsigned state) {
  for (int i = 0; i < 96; i++)
    state = (state ^ keys[i]) * 2654435761u + (state >> 13);
  return state;
}

void NAME(accumulate)(int *total, const int *step, const int *values, long count) {
  for (long i = 0; i < count; i++)
    *total = (*total ^ values[i]) * *step;
}

void NAME(modes)(long *values, long count, int mode) {
  for (long i = 0; i < count; i++) {
    if (mode)
      sink(values[i]);
    EIGHT_TIMES(TWICE(TWICE(sink(values[i] * i + source());)))
  }
}

void NAME(pair)(double *restrict out, const double *restrict a, const double *restrict b) {
  out[0] = a[0] + b[0];
  out[1] = a[1] + b[1];
}

void NAME(scattered)(long *restrict out, const long *restrict in) {
  out[0] = in[0] + in[9];
  out[1] = in[5] + in[14];
}

long NAME(search)(const long *values, long count, long key) {
  const long *base = values;
  while (count > 1) {
    long half = count / 2;
    base = base[half] < key ? base + half : base;
    count -= half;
  }
  return base - values;
}

long NAME(larger)(long a, long b) { return a > b ? a : b; }

long NAME(branchy_arithmetic)(long a, long b, long c) {
  if (a > 0)
    return ((a * b + c) ^ b) * 9 + a;
  return (b - c) * c;
}

void NAME(both)(long a, long b) {
  if (a == 3 && b == 4)
    sink(a);
  sink(b);
}

void NAME(rejoin)(long a, long b) {
  long flag = 0;
  if (a) {
    sink(1);
    flag = 1;
  }
  EIGHT_TIMES(b = b * b + a;)
  if (flag)
    sink(b);
  else
    sink(b + source());
}

long NAME(early)(const long *values, long a, long b) {
  long product = values[0] * a + b;
  if (a > 5) {
    if (b > 7)
      return source() + product;
    sink(a);
    return product / b;
  }
  return 0;
}

void NAME(offsets)(long *values, long i, long stride) {
  sink(values[i * stride]);
  sink(values[(i + 1) * stride]);
  sink(values[(i + 2) * stride]);
}

long NAME(interpret)(const unsigned char *code, long *stack) {
  long value = 0;
  for (;;) {
    switch (*code++ & 7) {
    case 0:
      return value;
    case 1:
      value += *stack++;
      break;
    case 2:
      value *= *stack++ + 12345678901;
      break;
    case 3:
      *--stack = value;
      break;
    case 4:
      if (value > 987654321)
        sink(value);
      break;
    case 5:
      if (value & 1)
        sink(value + 1);
      break;
    case 6:
      value = source();
      break;
    default:
      value = -value;
    }
  }
}

void NAME(neighbours)(unsigned *values, const unsigned *steps, long count) {
  for (long i = 0; i < count; i++)
    values[steps[i]] += values[0] * steps[i + 1];
}

long NAME(small_loop)(long *values, long a) {
  for (int i = 0; i < 4; i++)
    values[i] = values[i] > a ? source() : i;
  return values[0] + values[3];
}

// Only after inlining is it known that nothing else points to the counter.
static long NAME(counter);
void NAME(put)(long *target, long value) { *target = value; }
void NAME(reset)(long *other, long value) {
  NAME(put)(&NAME(counter), value);
  NAME(put)(other, value);
}

long NAME(reload)(long *out) {
  long before = NAME(counter);
  *out = before;
  if (before > 9)
    out[before] = 3;
  return NAME(counter);
}

long NAME(dispatch)(const unsigned char *code, long value) {
  for (;;) {
    switch (*code++) {
#define STEP(n)                                                                                    \
  case n:                                                                                          \
    value = value * (n + 2) + source();                                                            \
    sink(n);                                                                                       \
    break
#define SIX_STEPS(n)                                                                               \
  STEP(n);                                                                                         \
  STEP(n + 1);                                                                                     \
  STEP(n + 2);                                                                                     \
  STEP(n + 3);                                                                                     \
  STEP(n + 4);                                                                                     \
  STEP(n + 5)
      SIX_STEPS(0);
      SIX_STEPS(6);
      SIX_STEPS(12);
      STEP(18);
    case 19:
      return value;
    default:
      __builtin_unreachable();
    }
  }
}

float NAME(quotients)(const float *a, const float *b, long count) {
  float sum = 0;
  for (long i = 0; i < count; i++)
    sum += a[i] / b[i] / (a[i] + b[i]);
  return sum;
}

void NAME(either)(long a, long b, long c) {
  if ((a > 3) & (((b + c) ^ (b >> 3)) < 4))
    sink(a);
  sink(b);
}

void NAME(columns)(long n, float *restrict sums, float (*restrict table)[n]) {
  for (long i = 0; i < n; i++)
    for (long j = 0; j < n; j++)
      sums[i] += table[j][i];
}

void NAME(twice)(long n, float *restrict a, float *restrict b) {
  for (long i = 0; i < n; i++)
    a[i] *= 3;
  for (long i = 0; i < n; i++)
    b[i] += a[i];
}

void NAME(mixed_dependences)(long n, float *restrict a, float *restrict b,
                             const float *restrict c) {
  for (long i = 1; i < n; i++) {
    a[i] += a[i - 1];
    b[i] *= c[i];
  }
}
