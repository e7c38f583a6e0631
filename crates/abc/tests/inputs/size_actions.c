// Code that the size actions change.
void note(int), fill(int *, int *, int *);

int carried(int *a, int *b, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    if (a[i] > b[0] * n)
      sum += a[i + 1], note(sum);
  return sum;
}

int partly(int *a, int x, int y) {
  if (x > 3)
    note(x / y), a[1] = *a;
  return *a + x / y;
}

int threaded(int x, int y) {
  int is_large = x > 100;
  if (is_large)
    note(1);
  else
    note(y), fill(0, 0, 0);
  if (is_large)
    note(y + 2);
  return (x + 5) + (y + 7) - x;
}

int stacked(void) {
  int a, b, c;
  fill(&a, &b, &c);
  fill(&c, &a, &b);
  return a + b + c;
}

int crowded(int *a, int n) {
  int b = a[0], c = a[1], d = a[2], e = a[3], f = a[4], g = a[5], h = a[6], k = a[7], m = a[8];
  for (int i = 0; i < n; i++) {
    if (a[i] & 1)
      note(b), c += d * i, e ^= f;
    else if (a[i] & 2)
      note(c), g += h, note(k), m += k;
    for (int j = 0; j < a[i]; j++)
      b += c ^ j, d += e * b, f -= g & d, h += k | f, k ^= m + h, m += a[j];
  }
  return b + c + d + e + f + g + h + k + m;
}

void blend(int *restrict a, int *restrict b, int n, int k) {
  for (int j = 0; j < n; j++)
    for (int i = 0; i < 64; i++)
      a[i] += b[i + j] * k;
}

void divided(int *a, int n, int k) {
  for (int j = 0; j < n; j++)
    for (int i = 0; i < n; i++)
      note(a[i] / k + a[i] % k + 3 * j);
}

void scale(double *a, int n, double k) {
  for (int j = 0; j < n; j++)
    a[j] = a[j] / k;
}

// GVN schedules a split of the edge that leaves the inner test.
int advance(unsigned char *a, unsigned char *b, unsigned at, unsigned limit);
unsigned matches(unsigned char *a, unsigned char *b, unsigned *lengths, unsigned limit, int n) {
  unsigned smaller = 0;
  while (n--) {
    unsigned at = lengths[n];
    if (a[at] == b[at]) {
      at = advance(a, b, at + 1, limit);
      if (at == limit)
        return smaller;
    }
    smaller += a[at] < b[at];
  }
  return smaller;
}

unsigned next(unsigned x) { return x + 1; }
