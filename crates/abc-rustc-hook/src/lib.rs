//! Applies a plan's recipes inside rustc, through the C API of rustc's own LLVM.
//!
//! Stable rustc loads no plugin, so this library is preloaded. It interposes the functions of
//! libLLVM with which rustc builds and runs its pipelines, and edits the module before it forwards
//! the call. The target options, the profile, LTO, code generation and the link all remain rustc's.

mod analysis;
mod api;
mod ir;
mod session;
mod transform;

use std::cell::Cell;
use std::ffi::c_void;

use abc_plan::env_vars;
use abc_plan::rust::STATUS_LOADED;

use crate::ir::Module;
use crate::session::{LtoPhase, SESSION};

thread_local! {
    /// The kind of pipeline that this thread built last.
    static PHASE: Cell<LtoPhase> = const { Cell::new(LtoPhase::PreLink) };
}

#[used]
#[unsafe(link_section = ".init_array")]
static INITIALIZER: extern "C" fn() = initialize;

/// Does nothing in a process without LLVM, such as rustup's proxy or a wrapper script.
extern "C" fn initialize() {
    if api::find_symbol(c"LLVMContextCreate").is_null()
        || env_vars::get_path(env_vars::RUSTC_HOOK).is_none()
    {
        return;
    }
    SESSION.write_status(STATUS_LOADED);
    // Remove this library, the first in `LD_PRELOAD`, since the linker may load another LLVM.
    let preloaded = std::env::var("LD_PRELOAD").unwrap_or_default();
    // SAFETY: initializers run before any other thread exists.
    unsafe { std::env::set_var("LD_PRELOAD", preloaded.split_once(':').unwrap_or_default().1) };
}

/// A pointer or an enumeration that is forwarded unread.
type Register = *mut c_void;

/// Defines a C++ member function that runs `$action` and then libLLVM's definition.
///
/// Each takes at most four arguments, counting `this` and the address of its result, and the System
/// V ABI passes them all in integer registers. A surplus register is ignored.
macro_rules! interpose {
    ($name:ident, $symbol:literal, $action:expr) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn $name(a: Register, b: Register, c: Register, d: Register) -> Register {
            let action: fn([Register; 4]) = $action;
            action([a, b, c, d]);
            // SAFETY: the arguments are forwarded unchanged to the function that was called.
            unsafe {
                api::resolve!($symbol, fn(Register, Register, Register, Register) -> Register)(
                    a, b, c, d,
                )
            }
        }
    };
}

interpose!(
    build_per_module_pipeline,
    "_ZN4llvm11PassBuilder29buildPerModuleDefaultPipelineENS_17OptimizationLevelENS_18ThinOrFullLTOPhaseE",
    |_| PHASE.set(LtoPhase::NoLto)
);
interpose!(
    build_thin_lto_pipeline,
    "_ZN4llvm11PassBuilder27buildThinLTODefaultPipelineENS_17OptimizationLevelEPKNS_18ModuleSummaryIndexE",
    |_| PHASE.set(LtoPhase::PostLink)
);
interpose!(
    build_fat_lto_pipeline,
    "_ZN4llvm11PassBuilder23buildLTODefaultPipelineENS_17OptimizationLevelEPNS_18ModuleSummaryIndexE",
    |_| PHASE.set(LtoPhase::PostLink)
);
interpose!(
    run_ir_pipeline,
    "_ZN4llvm11PassManagerINS_6ModuleENS_15AnalysisManagerIS1_JEEEJEE3runERS1_RS3_",
    |[_result, _this, module, _]| {
        SESSION.prepare_optimization(Module::new(module), PHASE.replace(LtoPhase::PreLink))
    }
);
interpose!(run_code_generator, "_ZN4llvm6legacy11PassManager3runERNS_6ModuleE", |[
    _this,
    module,
    ..,
]| SESSION
    .prepare_code_generation(Module::new(module)));
