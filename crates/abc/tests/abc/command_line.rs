//! The conventions that every command's flags and help follow, and the files generated from them.

use std::collections::BTreeMap;

use crate::support::*;

/// The visible commands, each after its parent.
fn list_commands() -> Vec<clap::Command> {
    fn flatten_commands(command: &clap::Command) -> Vec<clap::Command> {
        let children = command
            .get_subcommands()
            .filter(|child| !child.is_hide_set() && child.get_name() != "help");
        [command.clone()].into_iter().chain(children.flat_map(flatten_commands)).collect()
    }

    let mut root = abc::create_cli();
    root.build();
    flatten_commands(&root)
}

#[test]
fn a_flag_has_the_same_short_form_and_value_name_everywhere() {
    let mut first_forms = BTreeMap::new();
    for command in list_commands() {
        for flag in command.get_arguments() {
            assert!(flag.get_help().is_some(), "{command} {flag}");
            let Some(name) = flag.get_long() else { continue };
            let value_names = flag.get_value_names().filter(|_| flag.get_action().takes_values());
            let value = value_names.map(|names| names[0].to_string());
            // `--out` may be a directory, and `graph run --output` also takes a file name.
            let value = value.map(|value| value.replace("DIR", "FILE").replace("=FILE.npy", ""));
            let form = (flag.get_short(), value);
            assert_eq!(
                *first_forms.entry(name.to_owned()).or_insert(form.clone()),
                form,
                "{command} {flag}"
            );
        }
    }
}

#[test]
fn each_command_has_an_example_that_parses_and_reports_in_json() {
    let commands_without_json =
        ["cc", "c++", "fc", "cargo", "completions", "man", "convert", "run"];
    for command in
        list_commands().iter().skip(1).filter(|command| !command.is_subcommand_required_set())
    {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let prefix = format!("{} ", command.get_bin_name().unwrap());
        let lines = help.lines().map(|line| format!("{} ", line.trim()));
        let examples: Vec<_> = lines.filter(|line| line.starts_with(&prefix)).collect();
        assert!(!examples.is_empty(), "{prefix}");
        for example in examples {
            abc::create_cli().try_get_matches_from(shlex::split(&example).unwrap()).unwrap();
        }
        let has_json = command.get_arguments().any(|flag| flag.get_long() == Some("json"));
        assert_eq!(has_json, !commands_without_json.contains(&command.get_name()), "{prefix}");
    }
}

#[test]
fn the_reference_page_matches_the_help() {
    let render_section = |mut command: clap::Command| {
        let help = command.render_help().to_string();
        let lines: Vec<_> = help.lines().map(str::trim_end).collect();
        let name = command.get_bin_name().unwrap_or("abc");
        format!("\n## {name}\n\n```text\n{}\n```\n", lines.join("\n"))
    };
    let sections: String = list_commands().into_iter().map(render_section).collect();
    let page = format!(
        "# Reference\n\nEvery command's `--help`. `UPDATE_DOCS=1 scripts/test` writes this page.\n{sections}"
    );
    assert_is_current("docs/reference.md", &page);
}

#[test]
fn a_usage_error_and_a_failure_have_different_exit_statuses() {
    let get_status =
        |arguments: &[&str]| Sandbox::new().abc(arguments).output().unwrap().status.code();
    assert_eq!(get_status(&["actions", "--nonsense"]), Some(2));
    assert_eq!(get_status(&["kernel", "tune", "missing.toml"]), Some(1));
}

#[test]
fn completions_and_man_pages_cover_subcommands() {
    let sandbox = Sandbox::new();
    let script = "source <(abc completions bash); COMP_WORDS=(abc tune --bud); COMP_CWORD=2; \
        _abc abc --bud tune; echo ${COMPREPLY[@]}";
    assert_eq!(sandbox.run_shell(&format!("bash -c '{script}'")), "--budget\n");
    let page = sandbox.run_shell("abc man --out pages; cat pages/abc-kernel-tune.1");
    assert!(page.contains(".TH") && page.contains("\\-\\-budget"), "{page}");
}

#[test]
fn verbose_logs_subprocesses_to_stderr() {
    let sandbox = Sandbox::new();
    let graph = get_repository_path("examples/graphs/tiny.pbtxt");
    let read_stderr = |arguments: &[&str]| {
        String::from_utf8(run_successfully(sandbox.abc(arguments).arg(&graph)).stderr).unwrap()
    };
    assert_eq!(read_stderr(&["graph", "build"]), "");
    for arguments in [["--verbose", "graph", "build"], ["graph", "build", "--verbose"]] {
        let log = read_stderr(&arguments);
        assert!(log.contains("DEBUG") && log.contains("mlir-opt"), "{log}");
    }
}
