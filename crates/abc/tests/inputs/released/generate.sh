#!/usr/bin/env bash
# Generates the contents of version-1.tar.xz: `generate.sh REPOSITORY`, in an empty directory, with
# the abc of commit 1b7f769 first on the PATH. The plans depend on timings, and must not be empty.
set -euo pipefail
repository=$1
show_file() { git -C "$repository" show "1b7f769:$1"; }

mkdir -p corpus/program
cat > program.c <<'SOURCE'
#include <stdio.h>
float values[4096];
__attribute__((noinline)) void scale(float *a, int n) { for (int i = 0; i < n; i++) a[i] = a[i] * 0.5f + 1; }
__attribute__((noinline)) unsigned sum(const float *a, int n) {
  unsigned total = 0;
  for (int i = 0; i < n; i++) total += (unsigned)a[i] * i;
  return total;
}
int main(int argc, char **argv) {
  unsigned total = 0;
  for (int round = 0; round < 30000; round++) scale(values, 4095 + argc), total += sum(values, 4095 + argc);
  printf("%u\n", total);
}
SOURCE
cp program.c corpus/program
printf "version = 1\nsplit = 'train'\nsources = ['program.c']\n" > corpus/program/program.toml

# shellcheck disable=SC2016
abc tune --build '$CC -O3 program.c -o program' --run ./program --budget 60s --json > tune.json
abc train --trials trials.json.gz --budget 15s --iterations 2 --out trained.abcmodel --json > train.json
abc train-predictor --counts counts.json.gz --out trained.abcpredictor
show_file models/default.abcmodel > default.abcmodel
abc explain program.c --json > explain.json
show_file docs/evidence/campaign.toml > campaign.toml

show_file examples/kernels/reduction.cl > reduction.cl
show_file examples/kernels/reduction.toml > reduction.toml
abc kernel tune reduction.toml --budget 8s --json > kernel.json
cat > graph.pbtxt <<'GRAPH'
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 130 } dim { size: 130 } } } } }
node { name: "y" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 130 } dim { size: 9 } } } } }
node { name: "product" op: "MatMul" input: ["x", "y"] attr { key: "T" value { type: DT_FLOAT } } }
GRAPH
abc graph tune graph.pbtxt --budget 15s --jobs 1

for name in grid.f grid.c; do show_file "crates/abc/tests/inputs/port/$name" > "$name"; done
echo 5 > steps.txt
abc port check --fortran grid.f --port grid.c --stdin steps.txt --save grid.captures --json > port.json
rm -f program trained.abcmodel ./*.html ./*.svg ./*.lock
