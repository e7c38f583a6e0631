//! The compile worker's description of a function's machine code.

use std::fs::{self, File};

use abc_plan::CodeMetric::*;
use abc_plan::{CandidateCode, ModuleReport, WorkerQuery, WorkerRequest};

use crate::support::{Sandbox, read_stdout};

const SOURCE: &str = "
void add(int *restrict a, const int *restrict b, int n) { for (int i = 0; i < n; i++) a[i] += b[i]; }
void multiply(float *restrict y, const float *a, const float *x, int n) {
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int j = 0; j < n; j++) sum += a[j * n + i] * x[j];
    y[i] = sum;
  }
}";

/// Returns the function's size in the baseline object, and its code under each recipe.
fn describe_code<const N: usize>(symbol: &str, recipes: [&str; N]) -> (u32, [CandidateCode; N]) {
    let sandbox = Sandbox::new();
    let report_directory = sandbox.path("reports");
    fs::create_dir(&report_directory).unwrap();
    sandbox.write("a.c", SOURCE);
    let mut compiler = sandbox.compiler_with_recipe("", "a.c");
    compiler.arg("-g").env("ABC_REPORT", &report_directory).env("ABC_MODE", "SnapshotAtMiddle");
    let code_bytes = sandbox.compile_functions(&mut compiler)[symbol].size;
    let functions = ModuleReport::read_all_functions(&report_directory).unwrap();
    let features = &functions.iter().find(|function| function.symbol == symbol).unwrap().features;
    let format_request = |recipe: &str| {
        let cpu_names = vec!["skylake".to_owned(), "znver3".to_owned()];
        let request = WorkerRequest {
            report_directory: report_directory.clone(),
            symbol: symbol.to_owned(),
            recipe: recipe.parse().unwrap(),
            query: WorkerQuery::Code { features: features.clone(), cpu_names },
        };
        serde_json::to_string(&request).unwrap()
    };
    sandbox.write("requests", recipes.map(format_request).join("\n"));
    let requests = File::open(sandbox.path("requests")).unwrap();
    let responses = read_stdout(sandbox.abc(&["compile-worker"]).stdin(requests));
    let parse = |line| serde_json::from_str::<Result<_, String>>(line).unwrap().unwrap();
    (code_bytes, responses.lines().map(parse).collect::<Vec<_>>().try_into().unwrap())
}

#[test]
fn vector_loops_are_compared_for_each_source_iteration() {
    let (code_bytes, [baseline, clone, scalar, unchanged]) =
        describe_code("add", ["", "clone", "skip=vectorize,skip=unroll", "switch=branches"]);
    assert_eq!(baseline.summaries[0][CodeBytes], code_bytes);
    assert!(unchanged.hash == baseline.hash && clone.hash != baseline.hash);
    let [baseline, clone, scalar] = [&baseline, &clone, &scalar].map(|code| &code.summaries[0]);
    // Two vectors of 4 lanes, against four of 8 and one scalar.
    let get_ratio = |a: u32, b: u32| (f64::from(a) / f64::from(b)).round();
    assert_eq!(get_ratio(baseline[Replication], scalar[Replication]), 8.0);
    assert_eq!(get_ratio(clone[Replication], baseline[Replication]), 4.0);
    assert!(clone[Cycles] < baseline[Cycles] && 2 * baseline[Cycles] < scalar[Cycles]);
    assert!(scalar[ShortLoopInstructions] < clone[ShortLoopInstructions]);
    assert!(clone[WideInstructions] > 0 && baseline[WideInstructions] == 0);
}

#[test]
fn an_ordered_sum_is_bound_by_the_latency_of_the_cpus_addition_until_it_is_jammed() {
    let (_, [baseline, jammed, tiled]) = describe_code("multiply", ["", "jam=8", "nest=vector-16"]);
    // `addss` takes 4 cycles on Skylake, and 3 on Zen 3.
    let [skylake, zen3] = [0, 1].map(|cpu| f64::from(baseline.summaries[cpu][RecurrenceCycles]));
    assert!((skylake / zen3 - 4.0 / 3.0).abs() < 0.02, "{skylake} and {zen3}");
    for code in [jammed, tiled] {
        let (before, after) = (&baseline.summaries[0], &code.summaries[0]);
        assert!(after[Replication] > before[Replication], "{before:?} {after:?}");
        assert!(3 * after[RecurrenceCycles] < before[RecurrenceCycles], "{before:?} {after:?}");
    }
}
