//! The `clone` action: an AVX2 version of a function, selected at run time.
//!
//! The clone takes the function's name and address. Its prologue tests a flag and jumps to the
//! baseline body if the CPU lacks AVX2, so a modern CPU takes no jump. The baseline body runs the
//! CPU detector on its first call, so a clone needs no constructor and no section but `.text` and
//! `.data`. The clone does not get FMA, so it rounds as the baseline body does.
//!
//! A recursive function that gets one of abc's own transformations has a *plain clone*, for the same
//! target, so that its frame can be checked. If that check fails, a clone with such a transformation
//! runs only near the top of the stack, as `check_depth.ll` describes. Any other is disabled.
//!
//! `legality/call_abi.rs` decides which functions can be cloned.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use abc_plan::BASELINE_BODY_SUFFIX;

use crate::ffi::{self, CodeFragment, FfiString, llvm};
use crate::ir::{Function, Module, Value};
use crate::legality::recursion::{self, Frame};

const AVX2_FEATURES: &str =
    "+avx,+avx2,+bmi,+bmi2,+lzcnt,+movbe,+popcnt,+sse3,+sse4.1,+sse4.2,+ssse3";
const CLONE_SUFFIX: &[u8] = b".abc_clone";
const PLAIN_CLONE_ATTRIBUTE: &str = "abc-plain-clone";
const CPU_FLAGS_SYMBOL: &CStr = c"__abc_processor";
const DETECTOR_IR: &str = include_str!("detect_cpu.ll");
const DETECTOR_NAME: &[u8] = b"__abc_detect";
const DEPTH_CHECK_ATTRIBUTE: &str = "abc-allows-depth-check";
const DEPTH_CHECK_IR: &str = include_str!("check_depth.ll");
const DEPTH_CHECK_NAME: &[u8] = b"__abc_check_depth";
/// The bits of the byte at `CPU_FLAGS_SYMBOL`.
const HAS_AVX2: u8 = 1;
const IS_DETECTED: u8 = 2;

/// When a clone runs, if the CPU supports it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dispatch {
    Always,
    NearStackTop,
    Never,
}

/// Whether `module` is the output of an earlier abc compile that cloned a function.
pub fn has_clones(module: Module) -> bool {
    module.find_global(CPU_FLAGS_SYMBOL).is_some()
}

pub fn create_clone(original: Function) -> Function {
    let clone = copy_function(original);
    let original_features = original.attribute("target-features").filter(|list| !list.is_empty());
    let features: Vec<&str> = original_features.into_iter().chain([AVX2_FEATURES]).collect();
    clone.set_attribute("target-features", &features.join(","));
    clone
}

pub fn create_plain_clone(original: Function) -> Function {
    let clone = copy_function(original);
    clone.set_attribute(PLAIN_CLONE_ATTRIBUTE, "");
    clone
}

fn copy_function(original: Function) -> Function {
    let clone = original.copy_as(&[original.name(), CLONE_SUFFIX].concat());
    // It has no callers until `install_clones`, and full LTO would delete an unused internal
    // function.
    clone.set_internal(false);
    clone
}

/// Lets `clone` run near the top of the stack if its frame turns out too large.
pub fn allow_depth_check(clone: Function) {
    if !clone.has_attribute("noredzone") {
        clone.set_attribute(DEPTH_CHECK_ATTRIBUTE, "");
    }
}

pub fn is_clone_of(function: Function, original: Function) -> bool {
    function.name().strip_suffix(CLONE_SUFFIX) == Some(original.name())
}

pub struct ClonePair {
    pub original: Function,
    pub clone: Function,
}

/// Gives each clone its original's name and uses, and adds the dispatch code.
pub fn install_clones(module: Module, pairs: &[ClonePair]) {
    let mut shared_detector = None;
    for &ClonePair { original, clone } in pairs {
        let name = [original.name(), BASELINE_BODY_SUFFIX.as_bytes()].concat();
        original.replace_with_copy(clone, &name);
        if clone.has_attribute(DEPTH_CHECK_ATTRIBUTE)
            && module.find_function(DEPTH_CHECK_NAME).is_none()
        {
            link_function(module, DEPTH_CHECK_IR, DEPTH_CHECK_NAME, original);
        }
        // The frame check lifts the restriction. Bitcode output never gets that check.
        let dispatch = select_dispatch(clone, !recursion::has_frame_limit(clone));
        if clone.has_attribute(PLAIN_CLONE_ATTRIBUTE) {
            set_dispatch(clone, dispatch, original);
            continue;
        }
        let detector = *shared_detector.get_or_insert_with(|| add_detector(module, original));
        set_dispatch(clone, dispatch, original);
        // testb $IS_DETECTED, flags(%rip); jne body; call detector; jmp clone; body:
        set_prologue(
            original,
            &[
                encode_flag_test(module),
                encode_fragment(&[IS_DETECTED, 0x75, 10, 0xe8], Some(detector.value())),
                encode_fragment(&[0xe9], Some(clone.value())),
            ],
        );
    }
}

/// Called for each function after frame layout, which handles a baseline body before its clone.
/// Lets a recursive clone always run if its frame is small enough. Returns whether it never runs.
pub fn check_frame(function: Function, frame: Frame) -> bool {
    let suffix = BASELINE_BODY_SUFFIX.as_bytes();
    if function.name().ends_with(suffix) {
        recursion::record_baseline_frame(function, frame);
    } else if recursion::has_frame_limit(function)
        && let Some(baseline) = function.module().find_function(&[function.name(), suffix].concat())
    {
        let dispatch =
            select_dispatch(function, recursion::fits_frame_limit(function, frame, baseline));
        set_dispatch(function, dispatch, baseline);
        return dispatch == Dispatch::Never;
    }
    false
}

fn select_dispatch(clone: Function, is_frame_safe: bool) -> Dispatch {
    let has_depth_check = clone.has_attribute(DEPTH_CHECK_ATTRIBUTE)
        && clone.module().find_function(DEPTH_CHECK_NAME).is_some();
    match (is_frame_safe, has_depth_check) {
        (true, _) => Dispatch::Always,
        (false, true) => Dispatch::NearStackTop,
        (false, false) => Dispatch::Never,
    }
}

/// Starts `clone` with `testb $mask, flags(%rip); je baseline`. This has to be raw machine code,
/// since the compiler's own prologue may already use instructions that the CPU lacks.
///
/// A plain clone has no such test. If it always runs, it starts with a `nopl` whose operand keeps
/// LLVM from deleting the baseline body.
fn set_dispatch(clone: Function, dispatch: Dispatch, baseline: Function) {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    let (module, target) = (clone.module(), Some(baseline.value()));
    let needs_endbr = llvm!(ffi::abc_has_branch_protection(module.0));
    let mut code = vec![encode_fragment(if needs_endbr { ENDBR64 } else { &[] }, None)];
    let jump = [if dispatch == Dispatch::Never { 0 } else { HAS_AVX2 }, 0x0f, 0x84];
    if !clone.has_attribute(PLAIN_CLONE_ATTRIBUTE) {
        code.extend([encode_flag_test(module), encode_fragment(&jump, target)]);
    } else if dispatch != Dispatch::NearStackTop {
        let opcode: &[u8] =
            if dispatch == Dispatch::Always { &[0x0f, 0x1f, 0x80] } else { &[0xe9] };
        code.push(encode_fragment(opcode, target));
    }
    if dispatch == Dispatch::NearStackTop {
        // call check_depth; jnc baseline
        let check = module.find_function(DEPTH_CHECK_NAME).expect("`select_dispatch` found it");
        code.extend([
            encode_fragment(&[0xe8], Some(check.value())),
            encode_fragment(&[0x0f, 0x83], target),
        ]);
    }
    set_prologue(clone, &code);
}

/// `testb`, without its immediate operand.
fn encode_flag_test(module: Module) -> CodeFragment {
    CodeFragment {
        trailing_byte_count: 1,
        ..encode_fragment(&[0xf6, 0x05], module.find_global(CPU_FLAGS_SYMBOL))
    }
}

fn encode_fragment(bytes: &[u8], target: Option<Value>) -> CodeFragment {
    let target = target.map_or(null_mut(), |target| target.0);
    CodeFragment { bytes: FfiString::new(bytes), target, trailing_byte_count: 0 }
}

fn set_prologue(function: Function, fragments: &[CodeFragment]) {
    llvm!(ffi::abc_set_prologue(function.0, fragments.as_ptr(), fragments.len()))
}

fn add_detector(module: Module, caller: Function) -> Function {
    let detector = link_function(module, DETECTOR_IR, DETECTOR_NAME, caller);
    detector.set_internal(true);
    detector
}

/// Links the IR `text`, which defines the function `name`, into `module`.
fn link_function(module: Module, text: &str, name: &[u8], caller: Function) -> Function {
    // The IR has inline assembly, and flang does not initialize the assembly parser.
    llvm!(llvm_sys::target::LLVMInitializeX86AsmParser());
    module.link_textual_ir(&CString::new(text).expect("IR text has no NUL"));
    let function = module.find_function(name).expect("the IR defines the function");
    // The linker script of a program without unwind tables may have no `.eh_frame`.
    function.copy_attribute("uwtable", caller);
    function
}
