//! The environment variables that abc reads. Users set the first five. The others are the protocol
//! between abc's commands, the wrapper, the plugin and the hooks.

use std::path::PathBuf;

pub const PLAN: &str = "ABC_PLAN";
pub const MODEL: &str = "ABC_MODEL";
pub const DISABLE: &str = "ABC_DISABLE";
pub const TIMEOUT: &str = "ABC_TIMEOUT";
pub const LOG: &str = "ABC_LOG";

// Reports and status.

/// The directory in which the plugin writes a [`crate::ModuleReport`] for each module.
pub const REPORT_DIRECTORY: &str = "ABC_REPORT";
/// The file to which the plugin appends a line for each step, for the wrapper to read after a failure.
pub const STATUS_FILE: &str = "ABC_STATUS";
/// The prefix of the status line that says why the plugin aborted the compile.
pub const STATUS_FALLBACK: &str = "fallback: ";
/// Part of the fallback line if an action exceeded the limit on a function's growth. The limit follows it.
pub const STATUS_GROWTH_LIMIT: &str = "exceeded the growth limit of";
/// The prefix of the status line that holds a module's report as JSON, after a [`PgoLtoCheck`].
pub const STATUS_REPORT: &str = "report: ";

// A plan's PGO and LTO.

/// If set, the plugin keeps LLVM from constant-folding inexact floating-point operations.
pub const PIN_FLOATS: &str = "ABC_PIN_FLOATS";
/// A [`PgoLtoCheck`].
pub const PGO_LTO_CHECK: &str = "ABC_BASE_CHECK";
/// The soname of the LLVM library that the plugin needs.
pub const LLVM_SONAME: &str = "libLLVM.so.22.1";
/// The plugin's path, for a linker into which `abc-lto-hook` is preloaded.
pub const LTO_PLUGIN: &str = "ABC_LTO_PLUGIN";
/// A digest that `abc-lto-hook` adds to the keys of the linker's ThinLTO cache.
pub const LTO_CACHE_KEY: &str = "ABC_LTO_KEY";
/// Set if the linker may use the bitcode in objects that were compiled with a plan's LTO.
pub const PLAN_LTO: &str = "ABC_PLAN_LTO";
/// The last bytes of each object that was compiled with a plan's LTO. `ar` keeps them. `ld -r` and
/// `objcopy` drop them, which is intended: those tools change the machine code but not the bitcode.
pub const PLAN_OBJECT_TRAILER: &[u8] = b"\nabc plan LTO 1\n";
/// Set for the LTO link of a shared library whose symbols can be interposed.
pub const INTERPOSABLE: &str = "ABC_INTERPOSABLE";

// Tuning, training and verification.

/// The directory in which the wrapper records each command of a build.
pub const RECORD_DIRECTORY: &str = "ABC_WATCH";
/// A [`ReplayMode`].
pub const REPLAY_MODE: &str = "ABC_MODE";
/// The suffix for the internal symbols that a [`ReplayMode::Resume`] compile exports, so that a
/// [`ReplayMode::Patch`] object can reference them.
pub const SYMBOL_SUFFIX: &str = "ABC_SUFFIX";
/// If set, the plugin adds execution counters, starting at this index of [`COUNTERS_SYMBOL`].
pub const FIRST_COUNTER: &str = "ABC_FIRST_COUNTER";
pub const COUNTERS_SYMBOL: &std::ffi::CStr = c"__abc_counters";
/// If set, the plugin runs the IR verifier after each stage.
pub const VERIFY: &str = "ABC_VERIFY";
/// The value of a `-fsanitize=` flag that the wrapper adds to every command.
pub const SANITIZE: &str = "ABC_SANITIZE";

// Cargo.

/// Set while abc is cargo's `RUSTC_WRAPPER`. Cargo rebuilds every crate when the value changes.
pub const CARGO_STAMP: &str = "ABC_CARGO_STAMP";
/// A digest of the parts of the plan that apply to every crate.
pub const CARGO_GLOBAL_DIGEST: &str = "ABC_CARGO_BASE";
/// A digest of the plan's entries. With `_CRATE` appended, a digest of that crate's entries.
pub const CARGO_ENTRIES_DIGEST: &str = "ABC_CARGO_ENTRIES";
/// The user's own `RUSTC_WRAPPER`, through which abc runs rustc.
pub const RUSTC_WRAPPER: &str = "ABC_RUSTC_WRAPPER";
/// The path of a [`crate::rust::HookRequest`], for the library that is preloaded into rustc.
pub const RUSTC_HOOK: &str = "ABC_RUSTC_HOOK";
/// The user's linker, while abc replaces it to record rustc's link.
pub const RUST_LINKER: &str = "ABC_RUST_LINKER";
/// If set, the rustc wrapper adds `-Cprofile-generate` to optimised crates.
pub const RUST_INSTRUMENT: &str = "ABC_RUST_INSTRUMENT";

/// How the plugin helps the wrapper to decide whether a plan's PGO and LTO are safe for a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum PgoLtoCheck {
    /// Compile normally, unless PGO or LTO may be unsafe: then report and exit before any pass.
    ExitIfUnsafe,
    /// Report and exit as soon as the module's fingerprint is known.
    Fingerprint,
}

/// Splits a compile at a bitcode snapshot, so that the tuner repeats only the part after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum ReplayMode {
    /// Write the front end's unoptimised module beside the report.
    SnapshotAtStart,
    /// Write the module just before the middle stage.
    SnapshotAtMiddle,
    /// The input is a `SnapshotAtMiddle` module: start at the middle stage. Functions without a plan entry
    /// are not being timed, so they get minimal optimisation. A patch can override those with an entry.
    Resume,
    /// Like `Resume`, but emit a patch: an object with only the functions that have a plan entry.
    Patch,
}

impl ReplayMode {
    pub fn resumes_from_snapshot(self) -> bool {
        matches!(self, ReplayMode::Resume | ReplayMode::Patch)
    }
}

/// The value of the variable `name`. An empty value counts as unset, as `make ABC_PLAN=` intends.
pub fn get_path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Whether the plugin's reports are needed, so that a compiler cache must not skip the compile.
pub fn are_reports_requested() -> bool {
    [REPORT_DIRECTORY, RECORD_DIRECTORY].iter().any(|name| get_path(name).is_some())
}
