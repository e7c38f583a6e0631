//! A compiler cache misses if the plan, the model or abc's plugin has changed, and otherwise hits.

use abc_policy::{Model, PolicyObjective};

use crate::support::*;

const COUNT_CCACHE_HITS: &str = "ccache --print-stats | awk '/^(direct|preprocessed)_cache_hit/ { sum += $2 } END { print sum }'";
/// abc, with a `clang-22` that is a symlink to ccache.
const ABC_RUNS_CCACHE: &str = "PATH=$PWD/links:$PATH abc-cc";

/// Environment variables, the contents of `file` if they name it, and whether the compile must hit.
type CacheCase = (&'static str, Option<Vec<u8>>, bool);

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::with_scale();
    // ccache does not cache a source whose mtime is too recent.
    sandbox.run_shell(
        "mkdir links; ln -s $(command -v ccache) links/clang-22; touch -d yesterday scale.c",
    );
    sandbox
}

/// The minimal cases that show that the digest of abc's settings is part of a cache's key.
fn list_basic_cases() -> Vec<CacheCase> {
    vec![("", None, false), ("UNRELATED=1", None, true), ("ABC_MODEL=off", None, false)]
}

/// Cases that change each input of the digest.
fn list_all_cases() -> Vec<CacheCase> {
    let create_plan = |recipe: &str, other_recipe: &str| {
        let text = format!(
            "version = 1\ndefault = []\n[[function]]\nname = 'scale'\nfile = 'scale.c'\nrecipe = [{recipe}]\n\
            [[function]]\nname = 'f'\nfile = 'other.c'\nrecipe = [{other_recipe}]"
        );
        Some(text.into_bytes())
    };
    let built_in_model = Model::embedded().unwrap();
    let mut size_model = built_in_model.clone();
    size_model.policies.retain(|(objective, _)| *objective == PolicyObjective::Size);
    let mut cases = list_basic_cases();
    cases.extend([
        ("ABC_DISABLE=clone", None, false),
        ("ABC_PLAN=file", create_plan("'width=2'", ""), false),
        ("ABC_PLAN=file", create_plan("'width=8'", ""), false),
        ("ABC_PLAN=file", create_plan("'width=8'", "'clone'"), true),
        ("ABC_MODEL=file", Some(size_model.to_bytes().unwrap()), false),
        ("ABC_MODEL=file", Some(built_in_model.to_bytes().unwrap()), true),
    ]);
    cases
}

/// Compiles each case with `compiler`, and compares the object with an uncached one. The shell
/// command `count_hits` prints the cache's total hit count.
fn assert_cache_cases(sandbox: &Sandbox, compiler: &str, count_hits: &str, cases: Vec<CacheCase>) {
    let mut hit_count = 0;
    for (variables, file, is_hit) in cases {
        file.iter().for_each(|contents| sandbox.write("file", contents));
        let flags = "-O2 -Werror -MD -c scale.c";
        let output = sandbox.run_shell(&format!(
            "{variables} abc-cc {flags} -o uncached.o; rm -f scale.o; {variables} {compiler} {flags}
            cmp scale.o uncached.o; {count_hits}"
        ));
        hit_count += u32::from(is_hit);
        assert_eq!(output.trim(), hit_count.to_string(), "{compiler} with {variables}");
        assert!(!String::from_utf8(sandbox.read("scale.d")).unwrap().contains("/proc"));
    }
}

#[test]
fn ccache_can_run_abc_or_be_run_by_it() {
    for (compiler, cases) in [
        ("ccache abc-cc", list_all_cases()),
        (ABC_RUNS_CCACHE, list_all_cases()),
        ("ccache abc cc", list_basic_cases()),
        ("ccache ./script", list_basic_cases()),
        ("CCACHE_PREFIX=abc CCACHE_PREFIX_CPP=abc ccache clang-22", list_basic_cases()),
    ] {
        let sandbox = create_sandbox();
        sandbox.write("script.txt", "#!/bin/sh\nabc-cc \"$@\"\nexit $?");
        sandbox.run_shell("install script.txt script");
        assert_cache_cases(&sandbox, compiler, COUNT_CCACHE_HITS, cases);
    }
}

#[test]
fn depend_mode_works_only_if_abc_runs_ccache() {
    let sandbox = create_sandbox();
    sandbox.run_shell("ccache -o depend_mode=true");
    assert_fails_with(
        &mut sandbox.shell("ccache abc-cc -O2 -MD -c scale.c"),
        &["depend mode", "CCACHE_NODEPEND"],
    );
    assert_cache_cases(&sandbox, ABC_RUNS_CCACHE, COUNT_CCACHE_HITS, list_basic_cases());
}

#[test]
fn other_ccache_modes_that_skip_the_preprocessor_are_rejected() {
    let sandbox = create_sandbox();
    for (script, expected) in [
        ("CCACHE_PREFIX=abc ccache clang-22 -O2 -c scale.c", "CCACHE_PREFIX_CPP"),
        ("cp scale.c a.i; ccache abc-cc -O2 -c a.i", "already preprocessed"),
    ] {
        assert_fails_with(&mut sandbox.shell(script), &[expected]);
    }
}

#[test]
fn a_preprocessed_source_uses_the_entries_of_its_original() {
    let sandbox = create_sandbox();
    sandbox.run_shell("abc-cc -E scale.c -o a.i");
    for (recipe, clone_count) in [("", 0), ("'clone'", 1)] {
        let entry = format!("name = 'scale'\nfile = 'scale.c'\nrecipe = [{recipe}]");
        sandbox.write("plan", format!("version = 1\ndefault = []\n[[function]]\n{entry}"));
        sandbox.run_shell(&format!("ABC_PLAN=plan {ABC_RUNS_CCACHE} -O2 -c a.i"));
        assert_eq!(sandbox.list_cloned_functions("a.o").len(), clone_count);
    }
}

#[test]
fn an_entry_applies_with_an_unknown_extension_or_another_working_directory() {
    let sandbox = Sandbox::with_scale();
    sandbox.run_shell("mkdir sub; cp scale.c sub; echo 'extern \"C\" {' | cat - scale.c >b.CPP; echo } >>b.CPP; >a.c");
    for (file, arguments, object) in [
        ("b.CPP", "a.c b.CPP", "b.o"),
        ("sub/scale.c", "-working-directory=$PWD/sub scale.c", "sub/scale.o"),
    ] {
        let entry = format!("name = 'scale'\nfile = '{file}'\nrecipe = ['clone']");
        sandbox.write("plan", format!("version = 1\ndefault = []\n[[function]]\n{entry}"));
        sandbox.run_shell(&format!("ABC_PLAN=$PWD/plan abc-cc -O2 -Drestrict= -c {arguments}"));
        assert_eq!(sandbox.list_cloned_functions(object), ["scale"], "{arguments}");
    }
}

#[test]
fn explain_bypasses_the_cache() {
    let sandbox = create_sandbox();
    for _ in 0..2 {
        assert!(
            sandbox
                .run_shell("PATH=$PWD/links:$PATH abc explain scale.c")
                .contains("1 of 1 functions")
        );
    }
}

/// An sccache server, with the command that addresses it. It is stopped on drop.
struct SccacheServer<'a>(&'a Sandbox, String);

impl Drop for SccacheServer<'_> {
    fn drop(&mut self) {
        self.0.shell(&format!("{} --stop-server", self.1)).output().unwrap();
    }
}

#[test]
fn sccache_can_run_abc() {
    let sandbox = create_sandbox();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let SccacheServer(_, sccache) =
        &SccacheServer(&sandbox, format!("SCCACHE_SERVER_PORT={port} sccache"));
    // The server's executable is deleted, as it is after an upgrade.
    sandbox.run_shell(&format!(
        "cp $(command -v sccache) .; PATH=.:$PATH {sccache} --start-server; rm sccache"
    ));
    let count_hits = format!("{sccache} --show-stats | awk '/^Cache hits +[0-9]/ {{ print $3 }}'");
    assert_cache_cases(&sandbox, &format!("{sccache} abc-cc"), &count_hits, list_basic_cases());
}

#[test]
fn a_modified_plugin_causes_a_cache_miss() {
    let sandbox = create_sandbox();
    // ccache identifies a compiler by its size and mtime, which stay the same. The plugin's last
    // byte is in its section headers, which the loader ignores.
    let (mut executable, plugin) =
        (std::fs::read(env!("CARGO_BIN_EXE_abc-cc")).unwrap(), abc_driver::PLUGIN);
    let start = executable.windows(plugin.len()).position(|window| window == plugin).unwrap();
    executable[start + plugin.len() - 1] ^= 1;
    sandbox.write("modified", executable);
    for abc in ["$(command -v abc-cc)", "modified"] {
        sandbox.run_shell(&format!(
            "install -D {abc} bin/abc-cc; touch -r scale.c bin/abc-cc; ccache bin/abc-cc -O2 -c scale.c
            PATH=$PWD/links:$PATH bin/abc-cc -O2 -c scale.c"
        ));
    }
    assert_eq!(sandbox.run_shell(COUNT_CCACHE_HITS), "0\n");
}

#[test]
fn the_thinlto_cache_hits_only_with_the_same_settings() {
    let sandbox = Sandbox::with_scale();
    sandbox.run_shell("abc-cc -O2 -flto=thin -c main.c scale.c");
    let mut entry_count = 0;
    for (compiler, is_cloned, is_hit) in [
        ("clang-22", false, false),
        ("abc-cc", true, false),
        ("ABC_DISABLE=clone abc-cc", false, false),
        ("abc-cc", true, true),
        ("clang-22", false, true),
    ] {
        let script = format!(
            "{compiler} -O2 -flto=thin -Wl,-plugin-opt=cache-dir=cache main.o scale.o; ls cache | wc -l"
        );
        let previous_count =
            std::mem::replace(&mut entry_count, sandbox.run_shell(&script).trim().parse().unwrap());
        assert_eq!(
            (!sandbox.list_cloned_functions("a.out").is_empty(), entry_count == previous_count),
            (is_cloned, is_hit),
            "{compiler}"
        );
    }
}
