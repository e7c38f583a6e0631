//! Connects SIGINT and SIGTERM to a [`CancellationToken`].
//!
//! Signal handlers are process-wide, so only front ends install them. Libraries take the token.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, mem};

use crate::CancellationToken;

const SIGNALS: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];

/// The number of the last signal that was handled, or 0.
static RECEIVED_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Returns a token that the next SIGINT or SIGTERM cancels. If the same signal arrives again, it
/// terminates the process.
pub fn install_handlers() -> io::Result<CancellationToken> {
    replace_handlers()?;
    Ok(create_token())
}

/// Like [`install_handlers`], but only while `work` runs, for a host process such as Python. The
/// host's handlers are then restored, and a signal that arrived is raised again for them.
pub fn with_handlers<T>(work: impl FnOnce(&CancellationToken) -> T) -> io::Result<T> {
    /// The number of calls in progress, and the handlers that the first of them replaced.
    static SAVED_HANDLERS: Mutex<(usize, Vec<libc::sigaction>)> = Mutex::new((0, Vec::new()));

    let lock_saved_handlers = || SAVED_HANDLERS.lock().expect("the lock is not poisoned");
    {
        let (call_count, host_handlers) = &mut *lock_saved_handlers();
        if *call_count == 0 {
            *host_handlers = replace_handlers()?;
        }
        *call_count += 1;
    }
    let result = work(&create_token());
    let (call_count, host_handlers) = &mut *lock_saved_handlers();
    *call_count -= 1;
    if *call_count == 0 {
        for (signal, handler) in SIGNALS.into_iter().zip(host_handlers) {
            // SAFETY: the host had installed this handler for this signal.
            unsafe { swap_handler(signal, handler) }?;
        }
        if let signal @ 1.. = RECEIVED_SIGNAL.swap(0, Ordering::Relaxed) {
            // SAFETY: `raise` has no memory-safety preconditions.
            unsafe { libc::raise(signal) };
        }
    }
    Ok(result)
}

/// Whether the handlers have received a signal. It determines the process's exit code.
pub fn was_interrupted() -> bool {
    create_token().is_cancelled()
}

fn create_token() -> CancellationToken {
    CancellationToken::from_signal_flag(&RECEIVED_SIGNAL)
}

/// Installs abc's handler for each of [`SIGNALS`], and returns the previous handlers.
fn replace_handlers() -> io::Result<Vec<libc::sigaction>> {
    extern "C" fn record_signal(signal: libc::c_int) {
        RECEIVED_SIGNAL.store(signal, Ordering::Relaxed);
    }

    // SAFETY: all zeroes is a valid `sigaction`, with an empty signal mask.
    let mut handler: libc::sigaction = unsafe { mem::zeroed() };
    handler.sa_sigaction = record_signal as *const () as usize;
    handler.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
    // SAFETY: `record_signal` only stores to an atomic.
    SIGNALS.into_iter().map(|signal| unsafe { swap_handler(signal, &handler) }).collect()
}

/// Returns the previous handler of `signal`.
///
/// # Safety
/// `handler` must be async-signal-safe.
unsafe fn swap_handler(
    signal: libc::c_int,
    handler: &libc::sigaction,
) -> io::Result<libc::sigaction> {
    // SAFETY: all zeroes is a valid `sigaction`, and both pointers come from references.
    unsafe {
        let mut previous_handler = mem::zeroed();
        match libc::sigaction(signal, handler, &mut previous_handler) {
            0 => Ok(previous_handler),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_cancels_the_token_and_then_reaches_the_host_handler() {
        static HOST_SIGNAL: AtomicI32 = AtomicI32::new(0);
        extern "C" fn record_host_signal(signal: libc::c_int) {
            HOST_SIGNAL.store(signal, Ordering::Relaxed);
        }

        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(libc::SIGINT, record_host_signal as *const () as usize) };
        let raise_sigint = |token: &CancellationToken| {
            assert!(!token.is_cancelled());
            // SAFETY: `raise` has no memory-safety preconditions.
            unsafe { libc::raise(libc::SIGINT) };
            assert!(token.is_cancelled());
            assert_eq!(HOST_SIGNAL.load(Ordering::Relaxed), 0);
        };
        with_handlers(raise_sigint).unwrap();
        assert_eq!(HOST_SIGNAL.load(Ordering::Relaxed), libc::SIGINT);
        assert!(!with_handlers(CancellationToken::is_cancelled).unwrap());
    }
}
