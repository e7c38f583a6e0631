// An action with a site changes only that loop or call. The IDs are fixed here, since stored plans
// contain them, and they must be the same after the unrelated edits of `-DEDITED`.
//
// RUN: clang output=report prefix=IDS
// RUN: clang output=report prefix=IDS -DEDITED -O2 -g -fPIC
// RUN: clang recipe=skip=vectorize@86673dc4,unroll=2@86673dc4,width=8@ca01b7be,interleave=1@ca01b7be -emit-llvm prefix=HINTS
// RUN: clang recipe=align-loops=64@ca01b7be prefix=ALIGN
// RUN: clang recipe=width=8@7cd76ec4 -emit-llvm prefix=ORDERED
// RUN: clang recipe=nest=interchange@f133c4f4,inline=1500@d896b16d -emit-llvm prefix=REWRITES
// RUN: clang recipe=unroll=4@00000000,width=4@12431d6e,unroll=4@2bb08f54 function=scale output=report prefix=MISSING

float first[4096], second[4096], rows[512][512], columns[512][512];
volatile int noise;
#define TWICE(code) code code

// IDS-LABEL: @update:
// IDS: site 86673dc4 Loop
// IDS: site ca01b7be Loop
// HINTS-LABEL: define {{.*}}@update(
// HINTS: fmul float {{.*}}, 3.0
// HINTS: fmul <8 x float> {{.*}}5.0
// HINTS-NOT: fmul <
// HINTS-COUNT-2: fmul float {{.*}}, 3.0
// HINTS-NOT: 3.000000e+00
// HINTS: ret void
// ALIGN-LABEL: update:
// ALIGN-NOT: .p2align 6
// ALIGN: mulss
// ALIGN: .p2align 6
void update(int count, int *values) {
#ifdef EDITED
  noise = 1;
  for (int i = 0; i < count; i++)
    values[i] += i;
  if (values[0])
    return;
#endif
  for (int i = 0; i < count; i++)
    first[i] *= 3;
  for (int i = 0; i < count; i++)
    second[i] *= 5;
}

// A forced width neither reorders the sum nor causes a warning.
// ORDERED-LABEL: define {{.*}}@sum(
// ORDERED-NOT: x float>
// ORDERED: ret float
float sum(int count) {
  float total = 0;
  for (int i = 0; i < count; i++)
    total += first[i];
  return total;
}

// The first site does not exist, and the second is not an innermost loop.
// MISSING: @scale: applied=[unroll=4@2bb08f54] rejected=[unroll=4@00000000,width=4@12431d6e]
// REWRITES-LABEL: define {{.*}}@scale(
// REWRITES-NOT: fmul <4 x float> {{.*}}3.0
// REWRITES: fmul <4 x float> {{.*}}5.0
void scale(void) {
  for (int i = 0; i < 512; i++)
    for (int j = 0; j < 512; j++)
      rows[j][i] *= 3;
  for (int i = 0; i < 512; i++)
    for (int j = 0; j < 512; j++)
      columns[j][i] *= 5;
}

void fill(float *out) {
  TWICE(TWICE(TWICE(TWICE(TWICE(noise++;)))))
  *out = 1;
}

// REWRITES-LABEL: define {{.*}}@fill_both(
// REWRITES: call void @fill({{.*}}@first)
// REWRITES-NOT: call void @fill(
// REWRITES: store float 1.000000e+00, ptr @second
void fill_both(void) {
  fill(first);
  fill(second);
}
