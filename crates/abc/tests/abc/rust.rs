//! Cargo projects: `abc cargo`, `abc explain` and `abc bisect`.

mod tuning;

use std::collections::BTreeMap;

use abc_plan::Action;

use crate::support::*;

const PROGRAM: &str = "target/release/prog";
const MANIFEST: &str = "[package]\nname = 'prog'\nedition = '2024'\n";
const CACHE_LINE_BYTES: u64 = 64;

/// A copy of a project in `inputs/cargo`.
fn copy_project(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    run_successfully(
        sandbox.command("cp").arg("-r").arg(get_input_path(&format!("cargo/{name}/."))).arg("."),
    );
    sandbox
}

fn create_project(main: &str, library: Option<&str>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", MANIFEST);
    sandbox.write("src/main.rs", main);
    library.into_iter().for_each(|library| sandbox.write("src/lib.rs", library));
    sandbox
}

fn read_log(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.path("log")).unwrap_or_default()
}

fn write_plan(sandbox: &Sandbox, body: &str) {
    sandbox.write("plan.toml", format!("version = 1\n{body}"));
}

/// Builds and runs the program under a plan.
fn run_with_plan(sandbox: &Sandbox, body: &str) -> String {
    write_plan(sandbox, body);
    sandbox.run_shell("ABC_PLAN=plan.toml abc cargo run --release")
}

/// The mnemonics of the function whose symbol ends in `name`. Empty if there is none.
fn list_instructions(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let listing =
        sandbox.run_shell(&format!("objdump -d --no-show-raw-insn --no-addresses {PROGRAM}"));
    let lines = listing.lines().skip_while(|line| !line.ends_with(&format!("{name}>:"))).skip(1);
    let mnemonics = lines.map_while(|line| line.split_whitespace().next());
    mnemonics.filter(|&mnemonic| mnemonic != "int3").map(str::to_owned).collect()
}

/// The offset of a function's entry point in its cache line.
fn get_entry_offset(sandbox: &Sandbox, name: &str) -> u64 {
    let functions = abc_measure::read_function_addresses(&sandbox.path(PROGRAM)).unwrap();
    functions.iter().find(|(_, symbol)| symbol.name.contains(name)).unwrap().0 % CACHE_LINE_BYTES
}

#[test]
fn without_a_rust_plan_the_program_matches_plain_cargo() {
    let sandbox = create_project("fn main() { println!(\"{}\", std::env::args().count()) }", None);
    sandbox.run_shell("cargo build --release");
    let expected = sandbox.read(PROGRAM);
    let entry = "[[function]]\nname = 'f'\nfile = 'f.c'\nrecipe = ['unroll=2']";
    write_plan(
        &sandbox,
        &format!("default = ['clone']\n[base]\nlto = true\nfiles = ['f.c']\n{entry}"),
    );
    for variables in ["", "ABC_PLAN=plan.toml"] {
        sandbox.run_shell(&format!("rm -r target; {variables} abc cargo build --release"));
        assert!(sandbox.read(PROGRAM) == expected, "{variables}");
    }
}

#[test]
fn recipes_change_the_code_and_keep_the_results() {
    let sandbox = copy_project("actions");
    let expected = sandbox.run_shell("cargo run --release");
    // Each build gives one action to each of several functions, which do not call each other.
    let builds: [&[(&str, &str)]; 4] = [
        &[("scale_floats", "width=2"), ("sum_floats", "skip=unroll"), ("interpret", "inline=1500")],
        &[
            ("scale_floats", "interleave=4"),
            ("sum_floats", "align-loops=64"),
            ("mix_wide", "unroll=4"),
        ],
        &[("scale_floats", "skip=vectorize"), ("interpret", "switch=branches")],
        &[("scale_floats", "tune=znver3"), ("sum_floats", "frame-pointer")],
    ];
    let baseline_code = BTreeMap::from(
        ["scale_floats", "sum_floats", "interpret", "mix_wide"]
            .map(|function| (function, list_instructions(&sandbox, function))),
    );

    let actions: Vec<_> =
        Action::all().filter(|action| action.applies_to_rust()).map(Action::name).collect();
    for profile in ["codegen-units = 1", "lto = 'fat'\ndebug = true", ""] {
        sandbox.write("Cargo.toml", format!("{MANIFEST}[profile.release]\n{profile}"));
        assert_eq!(
            run_with_plan(&sandbox, &format!("default = {actions:?}")),
            expected,
            "{profile}"
        );
    }

    // Symbols depend on the profile, and differ from plain cargo's.
    let symbols = sandbox.run_shell(&format!("nm -j {PROGRAM}"));
    let format_entry = |(function, action): &(&str, &str)| {
        let symbol = symbols.lines().find(|symbol| symbol.ends_with(function)).unwrap();
        format!("[[function]]\nname = '{symbol}'\nrecipe = ['{action}']\n")
    };
    for entries in builds {
        let plan: String = entries.iter().map(format_entry).collect();
        assert_eq!(run_with_plan(&sandbox, &plan), expected, "{plan}");
        for (function, action) in entries {
            assert_ne!(list_instructions(&sandbox, function), baseline_code[function], "{action}");
        }
    }
}

/// A width hint lets LLVM reassociate a floating-point reduction, unless that is disabled.
#[test]
fn a_forced_width_keeps_the_order_of_a_float_reduction() {
    let sandbox = copy_project("actions");
    sandbox.write("Cargo.toml", format!("{MANIFEST}[profile.release]\ncodegen-units = 1"));
    let expected = sandbox.run_shell("cargo run --release");
    let baseline = list_instructions(&sandbox, "scale_floats");
    assert_eq!(run_with_plan(&sandbox, "default = ['width=8']"), expected);
    assert_ne!(list_instructions(&sandbox, "scale_floats"), baseline);
}

/// The program is only compiled, since the host may lack the instructions.
#[test]
fn the_target_cpu_flag_keeps_its_instruction_selection() {
    let sandbox = copy_project("actions");
    sandbox.write(".cargo/config.toml", "build.rustflags = ['-Ctarget-cpu=znver4']");
    sandbox.run_shell("cargo build --release");
    let expected = list_instructions(&sandbox, "mix_wide");
    assert!(expected.contains(&"mulx".to_owned()), "{expected:?}");
    write_plan(&sandbox, "default = ['align-function']");
    sandbox.run_shell("ABC_PLAN=plan.toml abc cargo build --release");
    assert_eq!(list_instructions(&sandbox, "mix_wide"), expected);
    assert_eq!(get_entry_offset(&sandbox, "mix_wide"), 0);
}

#[test]
fn the_users_linker_wrapper_and_flags_are_kept() {
    let main = r#"
        unsafe extern "C" { safe fn getppid() -> i32; }
        #[unsafe(no_mangle)] extern "C" fn __wrap_getppid() -> i32 { -7 }
        extern "C" fn construct() { println!("constructed") }
        #[used] #[unsafe(link_section = ".ctors")] static CONSTRUCTOR: extern "C" fn() = construct;
        fn main() { println!("{} {}", getppid(), std::panic::catch_unwind(|| panic!()).is_err()) }"#;
    let sandbox = create_project(main, None);
    sandbox.write("linker.sh", "#!/bin/sh\nexec gcc \"$@\" -fuse-ld=bfd -Wl,--wrap=getppid");
    sandbox.write("wrapper.sh", "#!/bin/sh\necho \"$@\" >>wrapped\nexec \"$@\"");
    sandbox.run_shell("install linker.sh linker; install wrapper.sh wrapper");
    let config = "[target.x86_64-unknown-linux-gnu]\nlinker = './linker'\nrustflags = ['-Ccode-model=large']";
    sandbox.write(".cargo/config.toml", config);
    write_plan(&sandbox, "default = ['align-function=48']\n[base]\nlto = true\nfiles = ['prog']");
    let script = "RUSTC_WRAPPER=./wrapper ABC_PLAN=plan.toml abc cargo run --release; grep -q lto=thin wrapped";
    assert_eq!(sandbox.run_shell(script), "constructed\n-7 true\n");
    assert_eq!(get_entry_offset(&sandbox, "__wrap_getppid"), 48);
}

#[test]
fn a_changed_plan_rebuilds_the_crates_that_it_affects() {
    let library = "/// ```\n/// assert_eq!(prog::triple(2), 6);\n/// ```\n\
        #[unsafe(no_mangle)] #[inline(never)] pub extern \"C\" fn triple(n: usize) -> usize { n * 3 }";
    let main = "fn main() { println!(\"{}\", prog::triple(std::env::args().count())) }";
    let sandbox = create_project(main, Some(library));
    sandbox.write("Cargo.toml", format!("{MANIFEST}[profile.release]\nincremental = true"));
    let create_entry = |file: &str, offset: u64| {
        format!(
            "[[function]]\nname = 'triple'\nfile = '{file}'\nrecipe = ['align-function={offset}']\n"
        )
    };
    for offset in [16, 48] {
        assert_eq!(run_with_plan(&sandbox, &create_entry("prog", offset)), "3\n");
        assert_eq!(get_entry_offset(&sandbox, "triple"), offset);
    }
    let count_compilations = || {
        let script = "cd src; ABC_PLAN=../plan.toml abc cargo build -v --release 2>&1";
        sandbox.run_shell(script).matches("Running").count()
    };
    assert_eq!(count_compilations(), 0);
    write_plan(&sandbox, &(create_entry("prog", 48) + &create_entry("other", 16)));
    assert_eq!(count_compilations(), 1);

    sandbox.write(
        "main.c",
        "long triple(long);\nint main(void) { return triple(0) + (long)triple % 64 - 48; }",
    );
    let cargo = "ABC_PLAN=plan.toml abc cargo";
    sandbox.run_shell(&format!(
        "{cargo} test --doc --release; {cargo} rustc --release --lib --crate-type staticlib"
    ));
    sandbox.run_shell("gcc main.c target/release/libprog.a; ./a.out");
}

/// LLVM constant-folds `powi` with `pow`, but at run time it is repeated multiplication.
#[test]
fn a_plans_lto_preserves_float_results() {
    let main = "fn main() { println!(\"{:?}\", prog::raise(1.1, 37)) }";
    let create_library = |body: &str| {
        format!("pub fn raise(base: f64, exponent: i32) -> f64 {{ assert!(base > 0.0); {body} }}")
    };
    let plan = "[base]\nlto = true\nfiles = ['prog']";
    let sandbox = create_project(main, Some(&create_library("base.powi(exponent)")));
    let expected = sandbox.run_shell("cargo run --release");
    assert_ne!(sandbox.run_shell("CARGO_PROFILE_RELEASE_LTO=thin cargo run --release"), expected);
    assert_eq!(run_with_plan(&sandbox, plan), expected);
    assert!(!list_instructions(&sandbox, "raise").is_empty());

    sandbox.write("src/lib.rs", create_library("base.powi(2) * f64::from(exponent)"));
    run_with_plan(&sandbox, plan);
    assert!(list_instructions(&sandbox, "raise").is_empty());
}

/// Runs `script` under a plan with a profile. Returns whether the last compile of `src/lib.rs` and of
/// `src/main.rs` had the profile.
fn find_profile_use(sandbox: &Sandbox, script: &str) -> [bool; 2] {
    sandbox.write(
        "profile",
        std::fs::read(get_input_path("cargo/stored_plan/abc.plan.profdata")).unwrap(),
    );
    write_plan(sandbox, "[base]\nprofile = 'profile'\nfiles = ['prog']");
    sandbox.write("wrapper.sh", "#!/bin/sh\necho \"$@\" >>commands\nexec \"$@\"");
    let setup = "install wrapper.sh wrapper; export RUSTC_WRAPPER=./wrapper ABC_PLAN=plan.toml";
    let commands =
        sandbox.run_shell(&format!("{setup}; rm -rf commands target; {script}; cat commands"));
    ["src/lib.rs", "src/main.rs"].map(|source| {
        let command = commands.lines().rfind(|command| command.contains(source));
        command.is_some_and(|command| command.contains("-Cprofile-use"))
    })
}

#[test]
fn the_crate_that_compiles_a_foldable_float_call_gets_no_profile() {
    let main = "fn main() { println!(\"{}\", prog::compute(std::env::args().count() as f64)) }";
    let sandbox = create_project(main, None);
    for (signature, body, expected) in [
        ("#[inline(never)] pub fn compute(x: f64)", "x.exp() + x.max(1.0)", [true, true]),
        ("#[inline(never)] pub fn compute(x: f64)", "x.exp2()", [false, true]),
        ("#[inline(never)] pub fn compute(x: f64)", "x.max(0.0)", [false, true]),
        ("#[inline] pub fn compute(x: f64)", "x.powi(37)", [true, false]),
        ("pub fn compute(x: impl Into<f64>)", "x.into().powi(37)", [true, false]),
    ] {
        sandbox.write("src/lib.rs", format!("{signature} -> f64 {{ {body} }}"));
        assert_eq!(find_profile_use(&sandbox, "abc cargo run --release"), expected, "{body}");
    }
}

/// A crate that is compiled later may have a foldable call.
#[test]
fn a_library_under_the_users_lto_gets_no_profile() {
    let sandbox = create_project("fn main() {}", Some("pub fn get_exponent() -> i32 { 37 }"));
    for (lto, crate_types, expected) in [
        ("false", "['lib']", true),
        ("true", "['lib']", false),
        ("'thin'", "['lib', 'cdylib']", false),
    ] {
        let settings = format!("lib.crate-type = {crate_types}\nprofile.release.lto = {lto}");
        sandbox.write("Cargo.toml", format!("{settings}\n{MANIFEST}"));
        let [has_profile, _] = find_profile_use(&sandbox, "abc cargo build --release --lib");
        assert_eq!(has_profile, expected, "{settings}");
    }
}

/// make reports missing jobserver tokens when it exits.
#[test]
fn a_crate_recompiled_without_its_profile_returns_its_jobserver_tokens() {
    let define_module = |index| {
        format!(
            "pub mod m{index} {{ #[inline(never)] pub fn f(x: f32) -> String {{ \
             format!(\"{{:?}}\", std::collections::BTreeMap::from([([0u8; {index}], x.sin())])) }} }}\n"
        )
    };
    let sandbox =
        create_project("fn main() {}", Some(&String::from_iter((1..5).map(define_module))));
    sandbox.write("Makefile", "all: ; +abc cargo build --release --lib");
    assert_eq!(find_profile_use(&sandbox, "make -j8 2>messages"), [false, false]);
    let messages = String::from_utf8(sandbox.read("messages")).unwrap();
    assert!(messages.contains("Finished") && !messages.contains("jobserver"), "{messages}");
}

/// abc 0.1.0 wrote the plan. Its profile is of optimised bitcode, and does not match rustc's.
#[test]
fn a_stored_plan_gives_a_correct_build() {
    let sandbox = copy_project("stored_plan");
    let expected = sandbox.run_shell("cargo run --release");
    let replay = "ABC_PLAN=abc.plan.toml abc cargo run --release";
    assert_eq!(sandbox.run_shell(&format!("{replay} 2>messages")), expected);
    assert!(!String::from_utf8(sandbox.read("messages")).unwrap().contains("warning"));

    // The symbol has a hash of rustc's version, which may differ from the one that the plan was tuned with.
    let symbol = sandbox.run_shell(&format!("nm -j {PROGRAM} | grep mix_values"));
    sandbox.run_shell(&format!("sed -i 's/_R.*mix_values/{}/' abc.plan.toml", symbol.trim_end()));
    let report = read_json(
        &mut sandbox
            .shell("ABC_PLAN=abc.plan.toml abc explain --json --build 'cargo build --release'"),
    );
    let has_recipe = |function: &serde_json::Value| function["recipe"][1] == "width=8";
    assert!(report["functions"].as_array().unwrap().iter().any(has_recipe), "{report}");

    sandbox.write("abc.plan.profdata", "corrupt");
    assert_eq!(read_stdout(&mut sandbox.shell(replay)), expected);
}

#[test]
fn a_crash_in_rustc_falls_back_and_a_compile_error_is_shown_once() {
    let sandbox = create_project("fn main() { println!(\"ran\") }", None);
    let wrapper = "#!/bin/sh\n[ -z \"$ABC_RUSTC_HOOK\" ] || kill -SEGV $$\nexec \"$@\"";
    sandbox.write("wrapper.sh", wrapper);
    write_plan(&sandbox, "default = ['unroll=2']");
    let cargo = "ABC_PLAN=plan.toml abc cargo run --release";
    let script = format!("install wrapper.sh wrapper; RUSTC_WRAPPER=./wrapper {cargo}");
    assert_eq!(read_stdout(&mut sandbox.shell(&script)), "ran\n");
    assert!(read_log(&sandbox).contains("crate prog: rustc failed (signal: 11"));

    sandbox.write("src/main.rs", "fn main() { undefined() }");
    let output = sandbox.shell(cargo).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr).matches("error[E0425]").count(), 1);
}

#[test]
fn a_rustc_with_another_llvm_is_rejected_with_its_version() {
    let sandbox = create_project("fn main() {}", None);
    sandbox.write(
        "script",
        "#!/bin/sh\nrustc \"$@\" | sed 's/^LLVM version: .*/LLVM version: 19.1.7/'",
    );
    write_plan(&sandbox, "default = ['unroll=2']");
    let script = "install script old; RUSTC=$PWD/old ABC_PLAN=plan.toml abc cargo build --release";
    let output = sandbox.shell(script).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    assert!(
        message.contains("LLVM 19.1.7") && message.contains("rustup toolchain install"),
        "{message}"
    );
}

#[test]
fn explain_lists_the_applied_and_rejected_actions() {
    let main = "#[unsafe(no_mangle)] #[inline(never)] fn count(n: u64) -> u64 { (0..n).map(|i| i ^ n).sum() }\n\
        #[unsafe(no_mangle)] fn recurse(n: u64) -> u64 { if n < 2 { n } else { recurse(n - 1) ^ recurse(n - 2) / 3 } }\n\
        fn main() { let n = std::env::args().count() as u64; println!(\"{} {}\", count(n), recurse(n)) }";
    let sandbox = create_project(main, None);
    write_plan(&sandbox, "default = ['unroll=2', 'sched=off', 'align-function']");
    let script = "ABC_PLAN=plan.toml abc explain --json --build 'cargo build --release'";
    let report = read_json(&mut sandbox.shell(script));
    let get_actions = |name: &str| {
        let functions = report["functions"].as_array().unwrap();
        let function = functions.iter().find(|function| function["name"] == name).unwrap();
        assert_eq!(function["file"], "prog");
        format!("{} {}", function["recipe"], function["refused"])
    };
    assert_eq!(get_actions("count"), r#"["unroll=2","align-function"] ["sched=off"]"#);
    assert_eq!(get_actions("recurse"), r#"["align-function"] ["unroll=2","sched=off"]"#);
}

#[test]
fn bisect_names_the_function_and_the_action() {
    let main = "#[unsafe(no_mangle)] fn marked() {}\n\
        fn main() { println!(\"{}\", unsafe { *(marked as *const u8).sub(48).cast::<[u8; 48]>() } == [0xcc; 48]) }";
    let sandbox = create_project(main, None);
    write_plan(
        &sandbox,
        "[[function]]\nname = 'marked'\nrecipe = ['tune=znver3', 'align-function=48']",
    );
    let script = format!(
        "ABC_PLAN=plan.toml abc bisect --json --build 'cargo build --release' --run {PROGRAM}"
    );
    let output = sandbox.shell(&script).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let expected =
        serde_json::json!([{"name": "marked", "file": "prog", "recipe": ["align-function=48"]}]);
    assert_eq!(report["diagnosis"]["culprits"], expected, "{output:?}");
}

#[test]
fn the_manual_lists_the_actions_that_rust_gets() {
    let page = std::fs::read_to_string(get_repository_path("docs/rust.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Actions")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let mut documented_actions: Vec<Action> = cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .map(|name| name.parse().unwrap())
        .collect();
    documented_actions.sort();
    assert_eq!(
        documented_actions,
        Action::all().filter(|action| action.applies_to_rust()).collect::<Vec<_>>()
    );
}
