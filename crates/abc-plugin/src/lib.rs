//! The LLVM pass plugin that clang, flang and LTO links load, and the trainer's compile worker.
//!
//! `tests/filecheck.rs` loads it into `opt` and `clang` to test the transformations of `abc-llvm`.

mod advisor;
mod candidate;
mod compile_worker;
mod linker;
mod watchdog;

use std::ffi::{c_char, c_void};

/// LLVM's `PassPluginLibraryInfo`.
#[repr(C)]
pub struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: unsafe extern "C" fn(*mut c_void),
    before_codegen: Option<unsafe extern "C" fn()>,
}

unsafe extern "C" fn register(builder: *mut c_void) {
    let factory = Box::new(|| Box::new(advisor::PlanOrModelAdvisor::from_environment()) as _);
    // SAFETY: LLVM passes the `PassBuilder` that is about to build the pipeline.
    unsafe { abc_llvm::register_callbacks(builder, factory) }
}

#[unsafe(no_mangle)]
pub extern "C" fn llvmGetPassPluginInfo() -> PluginInfo {
    let version = concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast();
    PluginInfo { api_version: 2, name: c"abc".as_ptr(), version, register, before_codegen: None }
}
