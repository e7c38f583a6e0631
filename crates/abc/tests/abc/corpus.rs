//! The shipped corpus, and `abc eval` on a user's corpus.

use std::collections::BTreeSet;
use std::path::Path;

use abc_corpus::{Program, Split, fetch_tarball};
use abc_train::TrialDatabase;
use serde_json::Value;

use crate::support::*;

const MANIFEST: &str = "version = 1\nsplit = \"train\"\nsources = [\"*.c\"]\n";

/// A sandbox whose corpus has one training program, `own`. `manifest_keys` are added to its manifest.
pub fn create_corpus(source: &[u8], manifest_keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("corpus/own/main.c", source);
    sandbox.write("corpus/own/program.toml", format!("{MANIFEST}{manifest_keys}"));
    sandbox
}

fn load_shipped_programs(directory: &str) -> Vec<Program> {
    Program::load_corpus(Path::new(&get_repository_path(directory))).unwrap()
}

#[test]
fn debian_has_every_tarball_that_a_manifest_names() {
    let programs = ["corpus", "benchmarks/suites"].into_iter().flat_map(load_shipped_programs);
    let specs: Vec<_> = programs.flat_map(|program| program.manifest.fetch).collect();
    // Downloading the smallest tarball also fetches the package index.
    let smallest = specs.iter().find(|spec| spec.source_package == "quadprog").unwrap();
    let sandbox = Sandbox::new();
    fetch_tarball(smallest, &sandbox.path("downloads")).unwrap();
    let index =
        sandbox.run_shell("/usr/lib/apt/apt-helper cat-file downloads/apt/lists/*_Sources*");
    let stanzas: Vec<_> = index.split("Package: ").collect();
    for spec in &specs {
        let first_line = format!("{}\n", spec.source_package);
        let mut versions = stanzas.iter().filter(|stanza| stanza.starts_with(&first_line));
        assert!(versions.any(|stanza| stanza.contains(&spec.sha256)), "{}", spec.file_name);
    }
}

#[test]
fn shipped_corpus_is_large_enough_and_its_test_split_has_no_trials() {
    let programs = load_shipped_programs("corpus");
    let real_programs = programs.iter().filter(|program| program.manifest.generate.is_none());
    assert!(real_programs.map(Program::package).collect::<BTreeSet<_>>().len() >= 60);
    let test_programs = programs.iter().filter(|program| program.manifest.split == Split::Test);
    let test_packages: Vec<_> = test_programs.map(Program::package).collect();
    assert!(test_packages.len() >= 15);

    for path in ["models/trials.json.gz", "models/trials-znver3.json.gz"] {
        let database = TrialDatabase::load(Path::new(&get_repository_path(path))).unwrap();
        assert!(database.trial_count() > 0);
        for record in &database.records {
            assert!(!test_packages.contains(&record.package.as_str()), "{}", record.package);
        }
    }
}

#[test]
fn eval_reports_every_configuration() {
    let sandbox = create_corpus(format!("{SCALE_SOURCE}int main(void) {{}}").as_bytes(), "");
    let evaluation = read_json(&mut sandbox.shell(
        "abc eval own --runs=2 --without=clone --recipe=clone --recipe= --json --out=results.json",
    ));
    assert_eq!(evaluation, serde_json::from_slice::<Value>(&sandbox.read("results.json")).unwrap());
    let results = evaluation["standings"].as_array().unwrap();
    let names: Vec<_> =
        results.iter().map(|result| result["contender"].as_str().unwrap()).collect();
    assert_eq!(names, ["abc", "abc without clone", "fixed: clone", "fixed: baseline"]);
    let get_code_size = |index: usize| results[index]["programs"][0]["code_size"].as_f64().unwrap();
    assert!(get_code_size(1) < get_code_size(0), "{evaluation}");
    assert!(get_code_size(2) > 1.0 && get_code_size(3) == 1.0, "{evaluation}");

    let text = sandbox.run_shell("abc eval own --runs=2 --separate");
    assert!(text.contains("geometric mean") && text.contains("2 sequential runs"), "{text}");
}

#[test]
fn eval_fails_if_a_configuration_changes_the_output() {
    // The weak symbol is defined only in a program that has a clone.
    let main = b"#include <stdio.h>\nvoid *get_address(void);\n\
        int main(void) { printf(\"%d\", get_address() != 0); }";
    let sandbox = create_corpus(main, "");
    sandbox.write(
        "corpus/own/probe.c",
        "__attribute__((weak)) extern char __abc_processor;\n\
         __attribute__((optnone)) void *get_address(void) { return &__abc_processor; }",
    );
    assert_fails_with(
        &mut sandbox.abc(&["eval", "own", "--disable=clone", "--recipe=clone"]),
        &["own", "the output under `fixed: clone` differs"],
    );
}

#[test]
fn eval_fails_if_the_workload_is_nondeterministic() {
    let main =
        b"#include <stdio.h>\n#include <unistd.h>\nint main(void) { printf(\"%d\", getpid()); }";
    let sandbox = create_corpus(main, "");
    assert_fails_with(&mut sandbox.abc(&["eval", "own"]), &["own", "differs from run to run"]);
}

#[test]
fn manifest_errors_name_the_program_and_the_cause() {
    for (manifest_keys, cause) in [
        ("arguments = []", "unknown field `arguments`"),
        ("prepare = \"echo oops >&2; false\"", "oops"),
        ("stdin = \"absent\"", "absent"),
    ] {
        let sandbox = create_corpus(b"int main(void) {}", manifest_keys);
        assert_fails_with(&mut sandbox.abc(&["eval", "own"]), &["own", cause]);
    }
}
