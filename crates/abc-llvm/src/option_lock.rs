//! A reader-writer lock on LLVM's command-line options, which the threads of an LTO link share.
//!
//! Threads compile in parallel under the shared lock. A thread that overrides an option takes the
//! exclusive lock, and the others then block between two passes.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

static OPTION_LOCK: RwLock<()> = RwLock::new(());
const NEVER_POISONED: &str = "the lock is never poisoned, since a panic aborts the process";

struct ThreadLockState {
    /// The number of live pipelines and code generators on this thread.
    reader_count: u32,
    /// The number of live [`ExclusiveGuard`]s on this thread.
    writer_count: u32,
    read_guard: Option<RwLockReadGuard<'static, ()>>,
    write_guard: Option<RwLockWriteGuard<'static, ()>>,
}

thread_local! {
    static LOCK_STATE: ManuallyDrop<RefCell<ThreadLockState>> = const {
        ManuallyDrop::new(RefCell::new(ThreadLockState { reader_count: 0, writer_count: 0, read_guard: None, write_guard: None }))
    };
}

/// Applies `change` to the counts, then acquires the lock that they require. It always releases the
/// shared lock first, so two threads that both upgrade cannot deadlock.
fn update_lock(change: impl FnOnce(&mut ThreadLockState)) {
    LOCK_STATE.with(|state| {
        let state = &mut *state.borrow_mut();
        change(state);
        state.read_guard = None;
        if state.writer_count > 0 {
            state.write_guard.get_or_insert_with(|| OPTION_LOCK.write().expect(NEVER_POISONED));
        } else {
            state.write_guard = None;
            state.read_guard =
                (state.reader_count > 0).then(|| OPTION_LOCK.read().expect(NEVER_POISONED));
        }
    })
}

pub fn acquire_shared() {
    update_lock(|state| state.reader_count += 1)
}

pub fn release_shared() {
    update_lock(|state| state.reader_count -= 1)
}

/// Releases and retakes the shared lock, so that a waiting writer can run.
pub fn yield_to_writers() {
    update_lock(|_| {})
}

/// Holds the exclusive lock, so no other thread compiles until it is dropped.
pub struct ExclusiveGuard(());

impl ExclusiveGuard {
    pub fn acquire() -> ExclusiveGuard {
        update_lock(|state| state.writer_count += 1);
        ExclusiveGuard(())
    }
}

impl Drop for ExclusiveGuard {
    fn drop(&mut self) {
        update_lock(|state| state.writer_count -= 1)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn a_thread_never_sees_the_override_of_another() {
        static OPTION: AtomicUsize = AtomicUsize::new(0);
        let compile = |value: usize| {
            acquire_shared();
            for _ in 0..200 {
                yield_to_writers();
                assert_eq!(OPTION.load(SeqCst), 0);
                let _outer = ExclusiveGuard::acquire();
                OPTION.store(value, SeqCst);
                drop(ExclusiveGuard::acquire());
                yield_to_writers();
                std::thread::yield_now();
                assert_eq!(OPTION.swap(0, SeqCst), value);
            }
            release_shared();
        };
        std::thread::scope(|scope| {
            for value in 1..=4 {
                scope.spawn(move || compile(value));
            }
        });
    }
}
