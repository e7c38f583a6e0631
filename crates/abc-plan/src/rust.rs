//! The actions that apply to Rust, and the protocol between the rustc wrapper and `abc-rustc-hook`.

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Action, CallSiteFilter, Effect, Plan};

/// How an action is applied through the C API of rustc's LLVM, which cannot set an option for one function.
#[derive(Clone, Copy, Debug)]
pub enum RustEffect {
    /// Mark the calls of functions with at most `instruction_limit` instructions `alwaysinline`.
    Inline { instruction_limit: usize, only_in_loops: bool },
    /// Run this function pipeline.
    Passes(&'static str),
    /// Add this string attribute, unless the function has one of that name.
    Attribute(&'static str, &'static str),
    /// Set this `llvm.loop.*` property on the innermost loops.
    LoopHint(&'static str, Option<u32>),
    /// Start the function this many bytes into a cache line.
    Align(u32),
}

/// The cost of one instruction in LLVM's inliner.
const INSTRUCTION_COST: usize = 5;

impl Action {
    pub fn applies_to_rust(self) -> bool {
        self.get_rust_effect().is_some()
    }

    pub fn get_rust_effect(self) -> Option<RustEffect> {
        // rustc's pipeline has no sites.
        if self.site().is_some() {
            return None;
        }
        let value = self.name().split_once('=').and_then(|(_, value)| value.parse().ok());
        Some(match (self.name(), self.effect()) {
            (
                _,
                Effect::Inline {
                    threshold,
                    call_sites: sites @ (CallSiteFilter::All | CallSiteFilter::InLoops),
                },
            ) => RustEffect::Inline {
                instruction_limit: threshold as usize / INSTRUCTION_COST,
                only_in_loops: matches!(sites, CallSiteFilter::InLoops),
            },
            (
                "pass=simplify" | "pass=gvn" | "pass=sink" | "late=gvn" | "late=sink",
                Effect::RunPasses(pipeline, []),
            ) => RustEffect::Passes(pipeline),
            (_, Effect::TuneCpu(cpu_name)) => RustEffect::Attribute("tune-cpu", cpu_name),
            (_, Effect::AddAttribute(name, value)) => RustEffect::Attribute(name, value),
            ("switch=branches", _) => RustEffect::Attribute("no-jump-tables", "true"),
            (_, Effect::AlignFunction(offset)) => RustEffect::Align(offset),
            ("skip=vectorize", _) => RustEffect::LoopHint("isvectorized", Some(1)),
            ("skip=unroll", _) => RustEffect::LoopHint("unroll.disable", None),
            _ => {
                let property = match self.stem() {
                    "unroll" => "unroll.count",
                    "width" => "vectorize.width",
                    "interleave" => "interleave.count",
                    "align-loops" => "align",
                    _ => return None,
                };
                RustEffect::LoopHint(property, Some(value?))
            }
        })
    }
}

/// Whether a `file` of a plan or a report names a crate, as opposed to a source file.
pub fn is_crate_name(file: &Path) -> bool {
    file.components().count() == 1 && file.extension().is_none()
}

/// The hook's configuration for one run of rustc.
#[derive(Serialize, Deserialize)]
pub struct HookRequest {
    pub crate_name: String,
    pub plan: Option<Plan>,
    pub disabled: Vec<Action>,
    /// rustc writes or reads a profile, so no pass may run before its first pipeline.
    pub has_profile: bool,
    /// The plan adds a profile or LTO. The hook then stops rustc at a call whose result inlining could change.
    pub rejects_foldable_floats: bool,
    pub report_directory: Option<OsString>,
    /// The file to which the hook appends the `STATUS_*` lines.
    pub status_path: String,
}

/// Status line: the hook was loaded into a process that has LLVM as a shared library.
pub const STATUS_LOADED: &str = "loaded";
/// Status line: rustc has accepted the source, and has started an LLVM pipeline.
pub const STATUS_OPTIMIZING: &str = "optimizing";
/// Status line: see [`HookRequest::rejects_foldable_floats`].
pub const STATUS_FOLDABLE_FLOATS: &str = "foldable floats";
