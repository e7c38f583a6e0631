// A 2-D convolution of a grey image, with zeroes outside it.
#include <stdio.h>
#include <stdlib.h>

void convolve(const float *image, float *out, int width, int height, const float *filter,
              int size) {
  int half = size / 2;
  for (int row = 0; row < height; row++) {
    float *sums = out + row * width;
    for (int column = 0; column < width; column++)
      sums[column] = 0;
    for (int k = 0; k < size; k++) {
      int source = row + k - half;
      if (source < 0 || source >= height)
        continue;
      for (int l = 0; l < size; l++) {
        int shift = l - half, first = shift < 0 ? -shift : 0;
        int end = shift > 0 ? width - shift : width;
        float weight = filter[k * size + l];
        for (int column = first; column < end; column++)
          sums[column] += image[source * width + column + shift] * weight;
      }
    }
  }
}

static float *random_floats(int count) {
  float *values = calloc(count, sizeof *values);
  if (!values)
    exit(1);
  for (int i = 0; i < count; i++)
    values[i] = rand() % 256;
  return values;
}

int main(int argc, char **argv) {
  int width = 600, height = 400, size = 7, frames = argc > 1 ? atoi(argv[1]) : 1;
  float *image = random_floats(width * height), *out = random_floats(width * height);
  float *filter = random_floats(size * size);
  double total = 0;
  for (int frame = 0; frame < frames; frame++) {
    filter[frame % (size * size)] /= 3;
    convolve(image, out, width, height, filter, size);
    for (int i = frame % 101; i < width * height; i += 101)
      total += out[i];
  }
  printf("%a\n", total);
  return 0;
}
