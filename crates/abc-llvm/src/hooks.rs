//! The entry points that the shim calls, and the per-thread session that they share.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use abc_plan::CandidateCode;
use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};

use crate::advisor::Advisor;
use crate::analysis::PassContext;
use crate::ffi::{self, FfiString, PassContextRef, llvm};
use crate::ir::{Function, Module};
use crate::legality::recursion::Frame;
use crate::legality::{fp_exactness, guards};
use crate::machine::{MachineFunction, MachineFunctionRef};
use crate::option_lock;
use crate::session::{CandidateState, LtoPhase, Session};
use crate::transforms::cloning;

/// Creates the advisor. It is called only for a module that abc supports.
pub type AdvisorFactory = Box<dyn FnOnce() -> Box<dyn Advisor>>;

/// What the hooks share during one module's compile.
#[derive(Default)]
struct Compile {
    /// These two are taken when the session starts.
    advisor_factory: Cell<Option<AdvisorFactory>>,
    candidate: Cell<Option<CandidateState>>,
    session: RefCell<Option<Session>>,
}

thread_local! {
    // Never dropped: LLVM's options may be destroyed before the thread ends.
    static CURRENT_COMPILE: ManuallyDrop<RefCell<Rc<Compile>>> = ManuallyDrop::default();
}

/// Registers abc's stages and callbacks with a compiler's pipeline.
///
/// # Safety
/// `builder` points to the `llvm::PassBuilder` that is about to build the pipeline.
pub unsafe fn register_callbacks(builder: *mut c_void, factory: AdvisorFactory) {
    set_advisor_factory(factory);
    llvm!(ffi::abc_register_callbacks(builder));
}

pub(crate) fn set_advisor_factory(factory: AdvisorFactory) {
    // This ends the session of this thread's previous module. The next module may not start one.
    replace_compile(Rc::new(Compile {
        advisor_factory: Some(factory).into(),
        ..Compile::default()
    }));
}

/// Calls `run_passes` with the hooks redirected to a new session, and then restores the current one.
pub(crate) fn run_candidate_session<T>(
    factory: AdvisorFactory,
    candidate: CandidateState,
    run_passes: impl FnOnce() -> T,
) -> (T, Option<CandidateCode>) {
    let outer = replace_compile(Rc::new(Compile {
        advisor_factory: Some(factory).into(),
        candidate: Some(candidate).into(),
        session: RefCell::default(),
    }));
    let result = run_passes();
    (result, replace_compile(outer).session.take().and_then(Session::into_candidate_code))
}

fn replace_compile(compile: Rc<Compile>) -> Rc<Compile> {
    CURRENT_COMPILE.with(|current| current.replace(compile))
}

fn get_compile() -> Rc<Compile> {
    CURRENT_COMPILE.with(|current| current.borrow().clone())
}

/// Makes an LTO link load the plugin at the path `plugin`, and adds `key` to its cache keys.
///
/// # Safety
/// `config` points to an `llvm::lto::Config`.
pub unsafe fn add_plugin_to_lto(config: *mut c_void, plugin: &str, key: &str) {
    llvm!(ffi::abc_add_plugin_to_lto(config, FfiString::new(plugin), FfiString::new(key)))
}

/// Deletes the compiler's incomplete output files. It is safe to call in a signal handler.
pub fn remove_partial_outputs() {
    llvm!(ffi::abc_remove_partial_outputs())
}

/// Returns `None` if there is no session, or inside a pass that the session itself runs.
fn with_session<T>(operation: impl FnOnce(&mut Session) -> T) -> Option<T> {
    get_compile().session.try_borrow_mut().ok()?.as_mut().map(operation)
}

fn wrap_nullable(function: LLVMValueRef) -> Option<Function> {
    (!function.is_null()).then_some(Function(function))
}

#[unsafe(no_mangle)]
extern "C" fn abc_lock_options() {
    option_lock::acquire_shared();
}

#[unsafe(no_mangle)]
extern "C" fn abc_unlock_options() {
    with_session(|session| session.enter_function(None));
    option_lock::release_shared();
}

/// Returns whether the module has a session, which then needs the optimization remarks.
#[unsafe(no_mangle)]
extern "C" fn abc_start_session(module: LLVMModuleRef, phase: LtoPhase, is_for_size: bool) -> bool {
    let module = Module(module);
    let is_supported = guards::is_supported_target(module) && !cloning::has_clones(module);
    let compile = get_compile();
    let session = compile.advisor_factory.take().filter(|_| is_supported).and_then(|factory| {
        Session::start(factory(), module, phase, is_for_size, compile.candidate.take())
    });
    let has_session = session.is_some();
    compile.session.replace(session);
    has_session
}

#[unsafe(no_mangle)]
extern "C" fn abc_run_early_stage(context: PassContextRef, module: LLVMModuleRef) -> bool {
    with_session(|session| session.run_early_stage(PassContext(context), Module(module)))
        .unwrap_or(false)
}

#[unsafe(no_mangle)]
extern "C" fn abc_run_middle_stage(context: PassContextRef, module: LLVMModuleRef) -> bool {
    with_session(|session| session.run_middle_stage(PassContext(context), Module(module)))
        .unwrap_or(false)
}

#[unsafe(no_mangle)]
extern "C" fn abc_run_backend_stage(context: PassContextRef, module: LLVMModuleRef) -> bool {
    with_session(|session| session.run_backend_stage(PassContext(context), Module(module)))
        .unwrap_or(false)
}

/// Returns whether the pass should run.
#[unsafe(no_mangle)]
extern "C" fn abc_before_pass(pass: FfiString, function: LLVMValueRef) -> bool {
    option_lock::yield_to_writers();
    let should_run = with_session(|session| {
        session.enter_function(wrap_nullable(function));
        if let Some(function) = wrap_nullable(function) {
            session.before_pass(pass.bytes(), function);
        }
        session.allows_pass(pass.bytes())
    });
    should_run.unwrap_or(true)
}

#[unsafe(no_mangle)]
extern "C" fn abc_after_pass(pass: FfiString, function: LLVMValueRef, has_changed: bool) {
    if let Some(function) = wrap_nullable(function).filter(|_| has_changed) {
        with_session(|session| session.after_change(pass.bytes(), function));
        // Pinning also applies to a pre-link pipeline, which has no session.
        fp_exactness::maintain_pinning(function, pass.bytes());
    }
}

/// Returns whether a recipe may have caused the remark.
#[unsafe(no_mangle)]
extern "C" fn abc_on_remark(name: FfiString, function: LLVMValueRef, callee: FfiString) -> bool {
    let may_come_from_recipe = with_session(|session| {
        session.record_remark(name.bytes(), Function(function), callee.bytes());
        session.has_active_recipe()
    });
    may_come_from_recipe.unwrap_or(true)
}

/// Returns whether the function has a recipe.
#[unsafe(no_mangle)]
extern "C" fn abc_on_codegen(function: LLVMValueRef) -> bool {
    option_lock::yield_to_writers();
    let has_recipe = with_session(|session| {
        session.enter_function(wrap_nullable(function));
        session.has_active_recipe()
    });
    has_recipe.unwrap_or(false)
}

/// Returns whether the pass should run.
#[unsafe(no_mangle)]
extern "C" fn abc_before_codegen_pass(pass: FfiString) -> bool {
    with_session(|session| session.allows_pass(pass.bytes())).unwrap_or(true)
}

/// Returns whether the function has a recipe.
#[unsafe(no_mangle)]
extern "C" fn abc_on_machine_code(
    function: LLVMValueRef,
    machine_function: MachineFunctionRef,
    frame_bytes: u64,
    has_tail_call: bool,
) -> bool {
    let (function, frame) = (Function(function), Frame { bytes: frame_bytes, has_tail_call });
    let is_disabled = cloning::check_frame(function, frame);
    let has_recipe = with_session(|session| {
        session.record_machine_code(
            function,
            MachineFunction(machine_function),
            frame,
            is_disabled,
        );
        session.has_active_recipe()
    });
    has_recipe.unwrap_or(false)
}
