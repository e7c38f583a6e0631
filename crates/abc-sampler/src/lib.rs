//! A sampling profiler that is loaded into a workload with `LD_PRELOAD`, and needs no privileges.
//!
//! A timer signal interrupts the process, and the handler records the instruction pointer. A sample
//! in a system library is attributed to the application code that called it, by unwinding the
//! stack. Samples are written to a memory-mapped file, so they survive a crash or a kill.
//!
//! The signal handler must not lock or allocate. `abc-measure`'s tests exercise it end to end.

mod layout;
mod segments;
mod threads;

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, io, mem, ptr, slice};

use crate::segments::{CodeSegment, encode_sample, list_application_segments};

/// Not a round number, to avoid aliasing with periodic behavior in the workload.
const PERIOD_NANOSECONDS: i64 = 127_003;
const BUFFER_WORD_COUNT: usize = 1 << 23;
const MAX_UNWIND_DEPTH: u32 = 24;

struct Profiler {
    segments: Vec<CodeSegment>,
    /// The sample count, followed by the samples.
    buffer: &'static [AtomicU64],
}

static PROFILER: OnceLock<Profiler> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn initialize() {
        if let Some(directory) = env::var_os(layout::DIRECTORY_VARIABLE) {
            // Printing an error would change the workload's output. abc notices a missing profile.
            let _ = start_profiler(Path::new(&directory));
        }
    }
    initialize
};

fn start_profiler(directory: &Path) -> io::Result<()> {
    let segments = list_application_segments()?;
    // Skip system programs: a shell that waits for the workload would get as many wall-clock
    // samples as the workload does.
    if segments.is_empty() {
        return Ok(());
    }
    // `exec` keeps the process ID, so the file name also needs the time.
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let stem = directory.join(format!("{}-{}", std::process::id(), now.as_nanos()));
    let paths: Vec<_> =
        segments.iter().map(|segment| segment.path.as_os_str().as_bytes()).collect();
    fs::write(stem.with_extension(layout::OBJECTS_EXTENSION), paths.join(&0))?;
    let buffer = create_sample_buffer(&stem.with_extension(layout::SAMPLES_EXTENSION))?;
    PROFILER.get_or_init(|| Profiler { segments, buffer });
    start_timer(match env::var_os(layout::CPU_CLOCK_VARIABLE) {
        Some(_) => libc::CLOCK_PROCESS_CPUTIME_ID,
        None => libc::CLOCK_MONOTONIC,
    });
    Ok(())
}

/// Creates a sparse file at `path`, and maps it.
fn create_sample_buffer(path: &Path) -> io::Result<&'static [AtomicU64]> {
    let (file, byte_count) = (File::create_new(path)?, BUFFER_WORD_COUNT * size_of::<u64>());
    file.set_len(byte_count as u64)?;
    let (protection, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
    // SAFETY: the mapping is page-aligned, has `byte_count` bytes, is never unmapped, and is only
    // accessed atomically.
    unsafe {
        match libc::mmap(ptr::null_mut(), byte_count, protection, libc::MAP_SHARED, descriptor, 0) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            address => Ok(slice::from_raw_parts(address.cast(), BUFFER_WORD_COUNT)),
        }
    }
}

fn start_timer(clock: libc::clockid_t) {
    let period = libc::timespec { tv_sec: 0, tv_nsec: PERIOD_NANOSECONDS };
    let schedule = libc::itimerspec { it_interval: period, it_value: period };
    // SAFETY: all zeroes is valid for these C structures, and the handler is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = record_sample as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        // SIGURG is ignored by default, so a signal that is pending at `exec` is harmless.
        libc::sigaction(libc::SIGURG, &action, ptr::null_mut());
        let mut event: libc::sigevent = mem::zeroed();
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = libc::SIGURG;
        let mut timer = ptr::null_mut();
        if libc::timer_create(clock, &mut event, &mut timer) == 0 {
            libc::timer_settime(timer, 0, &schedule, ptr::null_mut());
        }
    }
}

/// The signal handler.
extern "C" fn record_sample(_: c_int, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    let Some(profiler) = PROFILER.get() else { return };
    // SAFETY: the kernel passes the interrupted thread's context.
    let address = unsafe { (*context).uc_mcontext.gregs[libc::REG_RIP as usize] } as usize;
    let sample = encode_sample(&profiler.segments, address)
        .or_else(|| find_application_caller(&profiler.segments))
        .unwrap_or(layout::UNATTRIBUTED_SAMPLE);
    let index = profiler.buffer[0].fetch_add(1, Relaxed) as usize + 1;
    if let Some(slot) = profiler.buffer.get(index) {
        slot.store(sample, Relaxed);
    }
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit_frame: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// The sample for the innermost call site on the stack that is in one of `segments`.
fn find_application_caller(segments: &[CodeSegment]) -> Option<u64> {
    struct UnwindState<'a> {
        segments: &'a [CodeSegment],
        depth: u32,
        sample: Option<u64>,
    }

    /// A non-zero result stops the unwinding.
    extern "C" fn visit_frame(frame: *mut c_void, state: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a live frame, and the `UnwindState` below.
        let (return_address, state) =
            unsafe { (_Unwind_GetIP(frame), &mut *state.cast::<UnwindState>()) };
        // The byte before the return address belongs to the call instruction.
        state.sample = encode_sample(state.segments, return_address.wrapping_sub(1));
        state.depth += 1;
        (state.sample.is_some() || state.depth > MAX_UNWIND_DEPTH).into()
    }

    let mut state = UnwindState { segments, depth: 0, sample: None };
    // SAFETY: since glibc 2.35, the unwinder finds its tables without taking a lock.
    unsafe { _Unwind_Backtrace(visit_frame, (&raw mut state).cast()) };
    state.sample
}
