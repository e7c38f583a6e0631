//! Interposes `pthread_create`, to record that the workload has started a thread.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;

use crate::layout;

type PthreadCreateFn =
    unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *mut c_void,
    start_routine: *mut c_void,
    argument: *mut c_void,
) -> c_int {
    static NEXT_DEFINITION: OnceLock<PthreadCreateFn> = OnceLock::new();
    let next_definition = NEXT_DEFINITION.get_or_init(|| {
        let _ = std::env::var_os(layout::DIRECTORY_VARIABLE)
            .map(|directory| File::create(Path::new(&directory).join(layout::THREAD_MARKER_FILE)));
        // SAFETY: the next definition is the C library's, which has this signature.
        unsafe {
            std::mem::transmute::<*mut c_void, PthreadCreateFn>(libc::dlsym(
                libc::RTLD_NEXT,
                c"pthread_create".as_ptr(),
            ))
        }
    });
    // SAFETY: the caller's arguments are forwarded unchanged.
    unsafe { next_definition(thread, attributes, start_routine, argument) }
}
