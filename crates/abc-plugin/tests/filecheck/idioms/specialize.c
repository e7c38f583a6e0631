// RUN: clang recipe=specialize output=report prefix=CHECK,STRIDE
// RUN: clang recipe=specialize=short output=report prefix=CHECK,SHORT
// RUN: clang recipe=specialize=short prefix=IR -emit-llvm
void consume(float);

// CHECK-LABEL: @add_strided:
// STRIDE-NEXT: rewrites: specialize
void add_strided(float *out, long out_stride, const float *in, long in_stride, long count) {
  for (long i = 0; i < count; i++)
    out[i * out_stride] += in[i * in_stride];
}

// One test of `channel_count` selects a version of the whole nest.
// CHECK-LABEL: @mix:
// STRIDE-NOT: rewrites:
// SHORT-NEXT: rewrites: specialize=short{{$}}
// IR-LABEL: define{{.*}} @mix(
// IR: switch i{{32|64}}
// IR-DAG: {{i32|i64}} 1, label
// IR-DAG: {{i32|i64}} 2, label
// IR-DAG: {{i32|i64}} 3, label
// IR-DAG: {{i32|i64}} 4, label
void mix(float *out, const float *in, long frame_count, long channel_count) {
  for (long frame = 0; frame < frame_count; frame++) {
    float sum = 0;
    for (long channel = 0; channel < channel_count; channel++)
      sum += in[frame * channel_count + channel];
    out[frame] = sum;
  }
}

// The trip count is the difference of two pointers.
// CHECK-LABEL: @sum_range:
// SHORT-NEXT: rewrites: specialize=short
float sum_range(const float *begin, const float *end) {
  float sum = 0;
  while (begin != end)
    sum += *begin++;
  return sum;
}

// The distance between a matrix's rows is not likely to be 1.
// CHECK-LABEL: @sum_columns:
// STRIDE-NOT: rewrites:
void sum_columns(float *out, const float *in, long size, long row_stride) {
  for (long column = 0; column < size; column++)
    for (long row = 0; row < size; row++)
      out[column] += in[row * row_stride + column];
}

// CHECK-LABEL: @consume_all:
// CHECK-NOT: rewrites:
void consume_all(const float *in, long count, long stride) {
  for (long i = 0; i < count; i++)
    consume(in[i * stride]);
}
