// A guarded operation disables only the nest that contains it.
//
// RUN: clang recipe=nest=interchange,unroll=8 output=report prefix=REPORT
// RUN: clang recipe=nest=interchange,pass=simplify -emit-llvm -fno-discard-value-names prefix=IR

float expf(float);
#define FOR_EACH_BY_COLUMNS                                                                        \
  for (int i = 0; i < 512; i++)                                                                    \
    for (int j = 0; j < 512; j++)

// REPORT-LABEL: @has_pragma: applied=[nest=interchange] rejected=[unroll=8]
// REPORT: Loop { depth: 1 }: matches=[{{[^]]*}}nest=interchange
// REPORT: not nest=interchange: the loop has a pragma
// IR-LABEL: define {{.*}}@has_pragma(
// IR-DAG: polly.loop_preheader
// IR-DAG: call {{.*}}@llvm.vector.reduce.add
int has_pragma(float (*restrict a)[512], int (*restrict b)[512]) {
  FOR_EACH_BY_COLUMNS a[j][i] *= 3;
  int sum = 0;
  for (int i = 0; i < 512; i++)
#pragma clang loop vectorize(enable)
    for (int j = 0; j < 512; j++)
      sum += b[j][i];
  return sum;
}

// REPORT-LABEL: @has_call_and_assembly: applied=[nest=interchange,unroll=8] rejected=[]
// IR-LABEL: define {{.*}}@has_call_and_assembly(
// IR-DAG: polly.loop_preheader
// IR-DAG: call float @expf(
// IR-NOT: llvm.sideeffect
void has_call_and_assembly(float (*a)[512], float x) {
  float scale = expf(x);
  __asm__ volatile("unique_label:");
  FOR_EACH_BY_COLUMNS a[j][i] *= scale;
}
