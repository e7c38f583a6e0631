//! Runs every shell block of the README and the manual, on small substitutes for the user's files.

use std::process::Command;

use crate::support::*;

/// Lines with these prefixes install software, or run the test suite or long benchmarks.
const SKIPPED_PREFIXES: [&str; 5] =
    ["scripts/", "python3 benchmarks/", "cargo install", "sudo apt-get install", "pip install"];

pub fn create_docs_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let directories = [get_input_path("manual/."), get_repository_path("examples")];
    run_successfully(sandbox.command("cp").arg("-r").args(directories).arg("."));
    sandbox.write("input.txt", "9\n");
    for (program, split) in [
        ("corpus/zlib", "train"),
        ("corpus/lua", "train"),
        ("corpus/own", "test"),
        ("benchmarks/nests/own", "test"),
        ("benchmarks/suites/own", "test"),
    ] {
        let manifest = format!("version = 1\nsplit = '{split}'\nsources = ['*.c']");
        sandbox.write(&format!("{program}/program.toml"), manifest);
        sandbox.run_shell(&format!("cp main.c src/filter.c {program}"));
    }
    sandbox
}

fn read_page(page: &str) -> String {
    std::fs::read_to_string(get_repository_path(page)).unwrap()
}

/// Returns each shell block, and the text block that directly follows it, if any.
fn parse_shell_blocks(page: &str) -> Vec<(String, Option<String>)> {
    let parse_block = |rest: &str| {
        let (script, rest) = rest.split_once("```").unwrap();
        let output = rest.trim_start().strip_prefix("```text\n");
        (script.to_owned(), output.map(|text| text.split_once("```").unwrap().0.to_owned()))
    };
    read_page(page).split("```sh\n").skip(1).map(parse_block).collect()
}

/// Returns one command for each shell block, in order.
pub fn create_block_commands(page: &str, sandbox: &Sandbox) -> Vec<Command> {
    let should_run = |line: &&str| {
        let script = line.split(' ').next().filter(|name| name.starts_with("scripts/"));
        assert!(
            script.is_none_or(|script| std::fs::exists(get_repository_path(script)).unwrap()),
            "no such script: {line}"
        );
        !SKIPPED_PREFIXES.iter().any(|prefix| line.starts_with(prefix))
    };
    let create_command = |(block, _): (String, _)| {
        let lines: Vec<_> = block.lines().filter(should_run).collect();
        let mut shell = sandbox.shell("exec bash -ec \"$0\"");
        shell.arg(format!(". ./reduce_budgets.sh\n{}", lines.join("\n")));
        shell
    };
    parse_shell_blocks(page).into_iter().map(create_command).collect()
}

fn create_cargo_manifest(sandbox: &Sandbox) {
    sandbox.write("Cargo.toml", "[package]\nname = 'prog'\nedition = '2024'");
}

fn create_photo(sandbox: &Sandbox) {
    image::RgbImage::new(9, 9).save(sandbox.path("photo.png")).unwrap();
}

fn create_graph(sandbox: &Sandbox) {
    sandbox.run_shell("sed 's/\"y\"/\"Identity\"/' examples/graphs/tiny.pbtxt > model.pb");
    sandbox.write("x.npy", abc_array::npy::encode(&[1, 3], &[1f32; 3]).unwrap());
}

fn collect_trials(sandbox: &Sandbox) {
    sandbox.run_shell("abc train --budget 1s --iterations 1 --out mine.abcmodel");
}

fn collect_ablation_trials(sandbox: &Sandbox) {
    collect_trials(sandbox);
    sandbox.run_shell("abc train --budget 1s --iterations 1 --preset 2018");
}

macro_rules! test_pages {
    ($($name:ident: $page:literal $(after $set_up:ident)?;)*) => {
        const TESTED_PAGES: &[&str] = &[$($page),*];
        $(#[test]
        fn $name() {
            let sandbox = create_docs_sandbox();
            $($set_up(&sandbox);)?
            create_block_commands($page, &sandbox).iter_mut().for_each(|command| _ = run_successfully(command));
        })*
    };
}

test_pages! {
    readme: "README.md" after create_cargo_manifest;
    installing: "docs/installing.md";
    compiling: "docs/compiling.md";
    builds: "docs/builds.md" after create_cargo_manifest;
    rust: "docs/rust.md" after create_cargo_manifest;
    trust: "docs/trust.md";
    tuning: "docs/tuning.md";
    kernels: "docs/kernels.md";
    convolution: "docs/convolution.md" after create_photo;
    graphs: "docs/graphs.md" after create_graph;
    port: "docs/port.md";
    python: "docs/python.md";
    training: "docs/training.md" after collect_trials;
    results: "docs/results.md" after collect_ablation_trials;
}

#[test]
fn the_worked_example_shows_real_output() {
    let (page, sandbox) = ("docs/example.md", create_docs_sandbox());
    let commands = create_block_commands(page, &sandbox);
    for (mut command, (_, expected)) in commands.into_iter().zip(parse_shell_blocks(page)) {
        let actual = read_stdout(&mut command);
        for line in expected.unwrap_or_default().lines() {
            assert!(actual.contains(line.trim_end_matches(" ...")), "no `{line}` in:\n{actual}");
        }
    }
}

#[test]
fn every_page_with_shell_blocks_is_tested() {
    // The test above runs the example, and slurm.rs runs Slurm's page on a test cluster.
    let tested_pages = [TESTED_PAGES, &["docs/example.md", "docs/slurm.md"]].concat();
    for entry in std::fs::read_dir(get_repository_path("docs")).unwrap() {
        let page = format!("docs/{}", entry.unwrap().file_name().display());
        let has_blocks = page.ends_with(".md") && !parse_shell_blocks(&page).is_empty();
        assert!(!has_blocks || tested_pages.contains(&page.as_str()), "{page}");
    }
}

#[test]
fn the_headline_chart_matches_the_results() {
    let results = read_page("docs/results.md");
    let create_bar = |(label, heading, row, column): (&str, &str, &str, usize)| {
        let section = results.split_once(&format!("\n## {heading}\n")).unwrap().1;
        let line = section.lines().find(|line| line.starts_with(&format!("| {row} "))).unwrap();
        let speedup = line.split('|').nth(column + 1).unwrap().split_whitespace().next().unwrap();
        let percent = 100.0 * (speedup.parse::<f64>().unwrap() - 1.0);
        abc_report::StackedBar {
            label: label.to_owned(),
            segments: vec![percent],
            note: format!("{speedup}×"),
        }
    };
    let packages = [
        ("abc tune, 3 minutes", "Tuning", "geometric mean", 1),
        ("PGO plus LTO", "Tuning", "geometric mean", 2),
        ("OpenTuner, 3 minutes", "Tuning", "geometric mean", 3),
        ("abc cc, no workload", "The built-in model", "`abc cc`", 1),
    ];
    let loops = [
        ("abc cc, 14 loop nests", "Loop nests", "geometric mean", 1),
        ("abc cc, TSVC", "Loop nests", "tsvc", 1),
    ];
    let panels = [
        (
            "Real packages: 10 tuned, 15 without a workload".to_owned(),
            packages.map(create_bar).into(),
        ),
        ("Loop kernels".to_owned(), loops.map(create_bar).into()),
    ];
    let chart = abc_report::draw_stacked_bars(&panels, &[], "% faster than -O3").unwrap();
    assert_is_current("docs/evidence/headline.svg", &chart);
}

#[test]
fn every_link_resolves() {
    let pages =
        std::fs::read_dir(get_repository_path("docs")).unwrap().map(|entry| entry.unwrap().path());
    let root_pages = ["README.md", "CHANGELOG.md"].map(|name| get_repository_path(name).into());
    let mut broken_links = Vec::new();
    for page in pages.chain(root_pages).filter(|page| page.is_file()) {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                let mut headings = text.lines().filter_map(|line| line.split_once("# "));
                headings.any(|(_, title)| {
                    title.to_lowercase().replace(['\'', ',', '`'], "").replace(' ', "-") == anchor
                })
            };
            let resolves = if anchor.is_empty() {
                target.exists()
            } else {
                std::fs::read_to_string(target).is_ok_and(has_heading)
            };
            if !resolves {
                broken_links.push(format!("{link} in {}", page.display()));
            }
        }
    }
    assert!(broken_links.is_empty(), "{broken_links:#?}");
}
