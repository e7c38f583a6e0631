//! Views and layers, against the same commands run outside a sandbox.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use abc_measure::sandbox::{Layer, View};
use abc_measure::{CommandSpec, ExecutionContext, RunOptions, RunResult, RunStatus};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

const LIST_TREE: &str = "find . -printf '%p %y %l\\n' | sort; grep -r . . | sort";

fn run_shell(script: &str, directory: &Path, view: Option<&View>) -> RunResult {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(directory);
    let command = view.into_iter().cloned().fold(CommandSpec::from(shell), CommandSpec::with_view);
    let options = RunOptions::new(Duration::from_secs(60));
    ExecutionContext::default().run_command(options, command).unwrap()
}

fn generate_script(rng: &mut Pcg64, label: usize) -> String {
    let paths = ["a", "b", "a/a", "a/b", "b/a", "a/a/b"];
    let operations = [
        "echo TEXT >> FIRST",
        "rm -r FIRST",
        "mkdir -p FIRST",
        "rm -r FIRST; mkdir FIRST",
        "rm -r FIRST; echo TEXT > FIRST",
        "test -f FIRST && mv FIRST SECOND",
        "ln -s b FIRST",
    ];
    let generate_line = |index| {
        let operation =
            operations.choose(rng).unwrap().replace("TEXT", &format!("{label}.{index}"));
        let operation = operation.replace("FIRST", paths.choose(rng).unwrap());
        operation.replace("SECOND", paths.choose(rng).unwrap()) + "\n"
    };
    (0..4).map(generate_line).collect()
}

#[test]
fn layers_reproduce_random_changes_and_leave_the_host_unchanged() {
    for seed in 0..12 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let [host, expected, layers] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let [host, expected] = [host.path(), expected.path()];
        for directory in [host, expected] {
            run_shell("mkdir -p a/a; echo 1 > a/a/b; echo 2 > a/b; echo 3 > b", directory, None);
        }
        let original_tree = run_shell(LIST_TREE, host, None).stdout;
        let (mut merged, mut scripts) = (None::<Layer>, String::new());
        for index in 0..3 {
            let script = generate_script(&mut rng, index);
            let layer = Layer::create(layers.path().join(index.to_string())).unwrap();
            let view = merged.iter().fold(View::new().unwrap(), View::with_layer);
            let with_layer =
                if seed == 0 { View::with_output_layer } else { View::with_small_output_layer };
            run_shell(&script, host, Some(&with_layer(view, &layer)));
            run_shell(&script, expected, None);
            merged.take().map(|lower| layer.merge_lower(lower)).transpose().unwrap();
            merged = Some(layer);
            scripts += &script;
        }
        let view = View::new().unwrap().with_layer(&merged.unwrap());
        assert_eq!(
            String::from_utf8(run_shell(LIST_TREE, host, Some(&view)).stdout),
            String::from_utf8(run_shell(LIST_TREE, expected, None).stdout),
            "{scripts}"
        );
        for name in ["a", "b", "a/a", "a/b", "b/a", "a/a/b", "a/../b"] {
            let contents = view.resolve_path(&host.join(name)).and_then(|path| fs::read(path).ok());
            assert_eq!(contents, fs::read(expected.join(name)).ok(), "{name} after\n{scripts}");
        }
        assert_eq!(run_shell(LIST_TREE, host, None).stdout, original_tree);
    }
}

#[test]
fn a_view_reports_signals_and_replaces_and_shares_only_what_it_names() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    run_shell("mkdir shared; echo old > target; echo new > variant", directory, None);
    let view = View::new().unwrap().with_shared_directory(&directory.join("shared"));
    let view = view.with_replacement(&directory.join("variant"), &directory.join("target"));
    let run =
        run_shell("cp target shared/copy; cp target copy; kill -SEGV $$", directory, Some(&view));
    assert_eq!(run.status, RunStatus::Signaled(11));
    assert_eq!(run_shell("cat target shared/copy copy", directory, None).stdout, b"old\nnew\n");
    assert_eq!(run_shell("exit 139", directory, Some(&view)).status, RunStatus::Exited(139));
}
