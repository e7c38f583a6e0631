//! Adds the plugin to an LTO link, whichever linker runs it.
//!
//! GNU ld, gold and mold use LLVM through a plugin that has no option for loading abc's, and
//! another linker would resolve symbols differently. So this library is preloaded, and interposes
//! the constructor of `llvm::lto::LTO`, which they and lld all call. It does not link LLVM, so the
//! plugin binds to whichever copy the linker has loaded.

use std::ffi::{CString, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use abc_plan::env_vars::{self, LLVM_SONAME, PLAN_OBJECT_TRAILER, STATUS_FALLBACK};

macro_rules! constructor_symbol {
    () => {
        "_ZN4llvm3lto3LTOC1ENS0_6ConfigENS0_11ThinBackendEjNS1_7LTOKindE"
    };
}

macro_rules! create_input_symbol {
    () => {
        "_ZN4llvm3lto9InputFile6createENS_15MemoryBufferRefE"
    };
}

/// `llvm::MemoryBufferRef`.
#[repr(C)]
struct BufferRef {
    start: *const u8,
    length: usize,
    identifier: [usize; 2],
}

type CreateInput = unsafe extern "C" fn(*mut c_void, BufferRef) -> *mut c_void;
type Constructor = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, c_uint, c_uint);
type Configure = unsafe extern "C" fn(*mut c_void);

#[unsafe(export_name = constructor_symbol!())]
unsafe extern "C" fn construct_lto(
    lto: *mut c_void,
    config: *mut c_void,
    backend: *mut c_void,
    partition_count: c_uint,
    mode: c_uint,
) {
    let constructor = load_llvm_symbol(constructor_symbol!());
    let configure = env_vars::get_path(env_vars::LTO_PLUGIN)
        .and_then(|plugin| load_symbol(&plugin, libc::RTLD_LOCAL, "abc_configure_lto"))
        .unwrap_or_else(|| abort_link("the linker cannot load the plugin in ABC_LTO_PLUGIN"));
    // SAFETY: the signatures match the symbols. Both structures are passed by address.
    unsafe {
        std::mem::transmute::<*mut c_void, Configure>(configure)(config);
        let constructor = std::mem::transmute::<*mut c_void, Constructor>(constructor);
        // Other partitions would be compiled on threads that have no session, without the recipes.
        constructor(lto, config, backend, partition_count.min(1), mode)
    }
}

/// `LLVMgold.so` uses the embedded bitcode of any object that has it. Under the user's own `-flto`,
/// a plan's objects must be linked as machine code, as the baseline compiler's would be.
#[unsafe(export_name = create_input_symbol!())]
unsafe extern "C" fn create_input(result: *mut c_void, mut file: BufferRef) -> *mut c_void {
    let create = load_llvm_symbol(create_input_symbol!());
    // SAFETY: the name gives the signature, whose result is returned by address. `file` is a valid
    // buffer. LLVM reports an empty one as no bitcode, and the linker then reads the file itself.
    unsafe {
        let is_plan_object = file.length > 0
            && std::slice::from_raw_parts(file.start, file.length).ends_with(PLAN_OBJECT_TRAILER);
        if is_plan_object && env_vars::get_path(env_vars::PLAN_LTO).is_none() {
            file.length = 0;
        }
        std::mem::transmute::<*mut c_void, CreateInput>(create)(result, file)
    }
}

fn load_llvm_symbol(name: &str) -> *mut c_void {
    // A linker's plugin is loaded with RTLD_LOCAL, which would hide its LLVM from abc's plugin.
    load_symbol(Path::new(LLVM_SONAME), libc::RTLD_NOLOAD | libc::RTLD_GLOBAL, name)
        .unwrap_or_else(|| abort_link(&format!("the linker's LLVM is not {LLVM_SONAME}")))
}

fn load_symbol(library: &Path, flags: c_int, name: &str) -> Option<*mut c_void> {
    let library = CString::new(library.as_os_str().as_bytes()).ok()?;
    let name = CString::new(name).ok()?;
    // SAFETY: both strings end in NUL, and the library is LLVM or abc's plugin.
    let symbol = unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | flags);
        if handle.is_null() { handle } else { libc::dlsym(handle, name.as_ptr()) }
    };
    (!symbol.is_null()).then_some(symbol)
}

/// Terminates the linker. The wrapper then logs `reason` and runs the baseline link.
fn abort_link(reason: &str) -> ! {
    if let Some(path) = env_vars::get_path(env_vars::STATUS_FILE) {
        // If this fails, the wrapper still sees the exit status.
        let _ = std::fs::write(path, format!("{STATUS_FALLBACK}{reason}\n"));
    }
    std::process::exit(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn llvm_exports_the_interposed_symbols() {
        for name in [constructor_symbol!(), create_input_symbol!()] {
            assert!(
                load_symbol(Path::new(LLVM_SONAME), libc::RTLD_LOCAL, name).is_some(),
                "{name}"
            );
        }
    }
}
