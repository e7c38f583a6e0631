//! Runs every file under `tests/filecheck` through the plugin, and checks the output with
//! FileCheck.
//!
//! To add a test, add a `.ll` file (or a `.c` file, if its IR would be too long to read) with
//! `CHECK` lines and one or more lines of this form:
//!
//! ```text
//! ; RUN: opt recipe=clone,width=4 prefix=CHECK,WIDE
//! ```
//!
//! The first argument is the tool. `opt` prints the IR after `-O3`, or after `-passes=...`, and
//! gives each function the `target-cpu` x86-64 unless it has one. `clang` prints the assembly at
//! `-O3`. The other arguments are optional:
//!
//! | argument | meaning |
//! |---|---|
//! | `recipe=A,B` | the actions that the plan gives to every function; none by default |
//! | `function=NAME` | gives them to this function only |
//! | `output=report` | checks the plugin's report instead of the tool's output: see [`format_report`] |
//! | `prefix=A,B` | FileCheck's prefixes; `CHECK` by default |
//! | `ABC_NAME=VALUE` | an environment variable |
//! | `-flag` | an argument for the tool |
//!
//! The IR verifier runs after each stage, and the model is off. `FILECHECK_FILTER=TEXT` runs only
//! the files whose path contains `TEXT`.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use abc_plan::{Feature, ModuleReport, Plan, PlanEntry, Recipe, env_vars};
use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

#[test]
fn every_file_passes_filecheck() {
    let plugin = build_plugin();
    let entries = WalkDir::new("tests/filecheck").sort_by_file_name().into_iter();
    let filter = std::env::var("FILECHECK_FILTER").unwrap_or_default();
    let is_selected = |path: &PathBuf| path.is_file() && path.to_string_lossy().contains(&filter);
    let files: Vec<_> =
        entries.map(|entry| entry.unwrap().into_path()).filter(is_selected).collect();
    assert!(!files.is_empty(), "tests/filecheck has no files");
    let mut failures = Vec::new();
    for file in &files {
        let text = fs::read_to_string(file).unwrap();
        let run_lines: Vec<_> =
            text.lines().filter_map(|line| Some(line.split_once(" RUN: ")?.1)).collect();
        assert!(!run_lines.is_empty(), "{} has no RUN line", file.display());
        for line in run_lines {
            if let Err(error) = RunLine::parse(line).and_then(|run| run.check(file, &plugin)) {
                failures.push(format!("{}: RUN: {line}\n{error:#}", file.display()));
            }
        }
    }
    assert!(failures.is_empty(), "{} runs failed:\n\n{}", failures.len(), failures.join("\n"));
}

/// Cargo does not build a `cdylib` for the package's integration tests.
fn build_plugin() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo
        .args(["build", "--package=abc-plugin", "--message-format=json-render-diagnostics"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let artifact =
        messages.map(Result::unwrap).find(|message| message["target"]["name"] == "abc_plugin");
    artifact.expect("cargo reports the library")["filenames"][0].as_str().unwrap().into()
}

#[derive(Default)]
struct RunLine<'a> {
    tool: &'a str,
    recipe: Recipe,
    function: Option<&'a str>,
    checks_report: bool,
    prefixes: &'a str,
    variables: Vec<(&'a str, &'a str)>,
    flags: Vec<&'a str>,
}

impl<'a> RunLine<'a> {
    fn parse(line: &'a str) -> Result<RunLine<'a>> {
        let mut arguments = line.split_whitespace();
        let tool = arguments.next().context("the RUN line names no tool")?;
        let mut run = RunLine { tool, prefixes: "CHECK", ..RunLine::default() };
        for argument in arguments {
            match argument.split_once('=') {
                _ if argument.starts_with('-') => run.flags.push(argument),
                Some(("recipe", names)) => {
                    run.recipe =
                        names.split_terminator(',').map(str::parse).collect::<Result<_, _>>()?
                }
                Some(("function", name)) => run.function = Some(name),
                Some(("output", "report")) => run.checks_report = true,
                Some(("prefix", prefixes)) => run.prefixes = prefixes,
                Some((name, value)) if name.starts_with("ABC_") => {
                    run.variables.push((name, value))
                }
                _ => bail!("unknown RUN argument `{argument}`; see the top of tests/filecheck.rs"),
            }
        }
        Ok(run)
    }

    fn check(&self, file: &Path, plugin: &Path) -> Result<()> {
        let directory = TempDir::new()?;
        let input_path = directory.path().join("output");
        fs::write(&input_path, self.compile(file, plugin, directory.path())?)?;
        let mut filecheck = Command::new("FileCheck-22");
        filecheck
            .arg(file)
            .args(["--check-prefixes", self.prefixes, "--input-file"])
            .arg(input_path);
        let output =
            filecheck.output().context("cannot run FileCheck-22; install llvm-22-tools")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Returns the text to check.
    fn compile(&self, file: &Path, plugin: &Path, directory: &Path) -> Result<String> {
        let [plan_path, status_path] = ["plan.toml", "status"].map(|name| directory.join(name));
        self.create_plan().save(&plan_path)?;
        fs::write(&status_path, "")?;
        let mut command = self.create_command(plugin)?;
        command.args(&self.flags).arg(file).args(["-S", "-o", "-"]);
        command
            .env_clear()
            .env("PATH", std::env::var("PATH")?)
            .envs(self.variables.iter().copied());
        command.env(env_vars::MODEL, "off").env(env_vars::VERIFY, "1");
        command.env(env_vars::PLAN, plan_path).env(env_vars::STATUS_FILE, &status_path);
        command.envs(self.checks_report.then_some((env_vars::REPORT_DIRECTORY, directory)));
        let output = command.output().with_context(|| format!("cannot run {}-22", self.tool))?;
        ensure!(
            output.status.success() && output.stderr.is_empty(),
            "{}: {}\n{}{}",
            self.tool,
            output.status,
            String::from_utf8_lossy(&output.stderr),
            fs::read_to_string(status_path)?
        );
        match self.checks_report {
            true => format_report(
                &ModuleReport::read_all(directory)?.pop().context("the plugin wrote no report")?,
            ),
            false => Ok(String::from_utf8(output.stdout)?),
        }
    }

    fn create_plan(&self) -> Plan {
        let recipe = self.recipe.clone();
        let Some(name) = self.function else { return Plan::new(Some(recipe), Vec::new()) };
        Plan::new(
            None,
            vec![PlanEntry { name: name.to_owned(), file: None, structural_hash: None, recipe }],
        )
    }

    fn create_command(&self, plugin: &Path) -> Result<Command> {
        let mut command = Command::new(format!("{}-22", self.tool));
        match self.tool {
            "opt" => {
                let has_pipeline = self.flags.iter().any(|flag| flag.starts_with("-passes="));
                command.arg("-load-pass-plugin").arg(plugin).arg("-mcpu=x86-64");
                command.args((!has_pipeline).then_some("-passes=default<O3>"))
            }
            "clang" => command.arg(format!("-fpass-plugin={}", plugin.display())).arg("-O3"),
            tool => bail!("unknown tool `{tool}`; use `opt` or `clang`"),
        };
        Ok(command)
    }
}

/// Prints the module's flags, then each function's actions, sites and nonzero features:
///
/// ```text
/// module: foldable-floats=false rejects-pgo-lto=false rejects-lto=false
/// @scale: applied=[clone,width=4] rejected=[]
///   site 5e0f11c2 Loop { depth: 1 }: matches=[scan]
///   loop-count = 1
/// ```
fn format_report(report: &ModuleReport) -> Result<String> {
    let mut text = format!(
        "module: foldable-floats={} rejects-pgo-lto={} rejects-lto={}\n",
        report.has_foldable_floats, report.rejects_pgo_lto, report.rejects_lto
    );
    for function in &report.functions {
        let [applied, rejected] =
            [&function.recipe, &function.rejected].map(Recipe::to_comma_separated);
        writeln!(text, "@{}: applied=[{applied}] rejected=[{rejected}]", function.symbol)?;
        if !function.rewrites.is_empty() {
            let rewrites: Recipe = function.rewrites.iter().copied().collect();
            writeln!(text, "  rewrites: {}", rewrites.to_comma_separated())?;
        }
        for site in &function.sites {
            writeln!(text, "  site {} {:?}: matches={:?}", site.id, site.kind, site.matches)?;
            for (action, reason) in &site.rejections {
                writeln!(text, "    not {action}: {reason}")?;
            }
        }
        for &feature in Feature::ALL.iter().filter(|&&feature| function.features[feature] > 0) {
            writeln!(text, "  {feature} = {}", function.features[feature])?;
        }
    }
    Ok(text)
}
