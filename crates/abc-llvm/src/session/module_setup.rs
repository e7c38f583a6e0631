//! The module-level steps before the first pass and after the last one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abc_plan::env_vars::ReplayMode;
use abc_plan::{FunctionId, ModuleReport};

use crate::advisor::Advisor;
use crate::function_id;
use crate::ir::Module;
use crate::legality::{fp_exactness, opt_out, plan_lto};

/// The pipeline's role in an LTO build. `shim/shim.h` has the same values.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LtoPhase {
    NoLto = 1,
    PreLink,
    PostLink,
}

/// Prepares `module` before any pass has run, and returns its initial report.
pub fn prepare_module(advisor: &dyn Advisor, module: Module, phase: LtoPhase) -> ModuleReport {
    let options = advisor.options();
    let file = find_source_path(advisor, module);
    let mut report = ModuleReport { file, ..ModuleReport::default() };
    opt_out::mark_functions(module);
    if options.tags_functions {
        tag_functions(advisor, module, &report.file);
    }
    if phase == LtoPhase::PostLink {
        plan_lto::prepare_for_link(module, options.is_interposable);
        return report;
    }
    if phase == LtoPhase::PreLink && module.is_from_flang() {
        module.mark_as_fortran();
    }
    if options.reports_pgo_lto_hazards {
        record_pgo_lto_hazards(module, &mut report);
        advisor.check_module(&report, phase == LtoPhase::PreLink);
    }
    if options.mode == Some(ReplayMode::SnapshotAtStart) {
        report.snapshot = Some(write_snapshot(advisor, module));
    }
    if options.pins_floats {
        module.definitions().for_each(fp_exactness::pin_floats);
    }
    report
}

fn find_source_path(advisor: &dyn Advisor, module: Module) -> PathBuf {
    let source_file = Path::new(OsStr::from_bytes(module.source_file()));
    advisor.resolve_source_path((!module.is_from_flang()).then_some(source_file))
}

fn tag_functions(advisor: &dyn Advisor, module: Module, source_path: &Path) {
    for function in module.definitions().filter(|&function| !function_id::is_tagged(function)) {
        let hash = function_id::compute_structural_hash(function);
        let id = FunctionId {
            structural_hash: Some(format!("{hash:08x}")),
            ..function_id::identify_function(function, source_path)
        };
        if let Some(tag) = advisor.select_tag(id) {
            function_id::add_tag(function, &tag);
        }
    }
}

fn record_pgo_lto_hazards(module: Module, report: &mut ModuleReport) {
    report.has_foldable_floats = module.definitions().any(fp_exactness::has_foldable_floats);
    report.rejects_pgo_lto = fp_exactness::has_unpinnable_floats(module);
    report.rejects_lto = plan_lto::rejects_lto(module);
}

/// Writes `module` as bitcode, and returns the path.
pub fn write_snapshot(advisor: &dyn Advisor, module: Module) -> PathBuf {
    let path = advisor.create_snapshot_path();
    if !module.write_bitcode(&path) {
        advisor.request_fallback(&format!("cannot write the snapshot {}", path.display()));
    }
    path
}

/// Completes `report` and removes the tags, after the last IR pass.
pub fn finalize_module(module: Module, report: &mut ModuleReport) {
    report.fingerprint = report.has_foldable_floats.then(|| compute_fingerprint(module));
    module
        .definitions()
        .filter(|&function| function_id::is_tagged(function))
        .for_each(function_id::remove_tag);
}

/// Hashes the code and the variables' initializers.
fn compute_fingerprint(module: Module) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for function in module.definitions() {
        hasher.update(&function_id::compute_code_hash(function).to_le_bytes());
    }
    function_id::hash_constants(module.variables(), &mut hasher);
    hasher.finalize()
}
