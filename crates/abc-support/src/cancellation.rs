//! Cooperative cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use anyhow::Result;

/// The error of work that was stopped early. Callers catch it to save their partial results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cancelled {
    /// The [`CancellationToken`] was cancelled, usually by SIGINT or SIGTERM.
    #[error("interrupted")]
    Interrupted,
    #[error("the budget ran out")]
    BudgetExhausted,
}

/// A flag that long-running work polls. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct CancellationToken {
    is_cancelled: Arc<AtomicBool>,
    /// A signal handler cancels the token by storing a signal number here.
    received_signal: Option<&'static AtomicI32>,
}

impl CancellationToken {
    /// A token that only [`CancellationToken::cancel`] cancels.
    pub fn new() -> CancellationToken {
        CancellationToken::default()
    }

    pub(crate) fn from_signal_flag(received_signal: &'static AtomicI32) -> CancellationToken {
        CancellationToken { received_signal: Some(received_signal), ..CancellationToken::new() }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
            || self.received_signal.is_some_and(|signal| signal.load(Ordering::Relaxed) != 0)
    }

    /// Fails with [`Cancelled::Interrupted`] if the token is cancelled.
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled::Interrupted) } else { Ok(()) }
    }
}

/// The [`Cancelled`] error that caused `error`, if any.
pub fn find_cancelled(error: &anyhow::Error) -> Option<Cancelled> {
    // The first lookup also finds a `Cancelled` that was attached as context.
    let cancelled = error.downcast_ref();
    cancelled.or_else(|| error.chain().find_map(|cause| cause.downcast_ref())).copied()
}

/// Converts a [`Cancelled`] error to `Ok(None)`. Other errors are returned unchanged.
pub fn catch_cancelled<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if find_cancelled(&error).is_some() => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, anyhow};

    use super::*;

    #[test]
    fn cancelling_a_token_cancels_its_clones_only() {
        let (token, unrelated_token) = (CancellationToken::new(), CancellationToken::new());
        assert_eq!(token.check(), Ok(()));
        token.clone().cancel();
        assert_eq!(token.check(), Err(Cancelled::Interrupted));
        assert!(!unrelated_token.is_cancelled());
    }

    #[test]
    fn cancellation_is_caught_by_type_through_context() {
        let cancelled = Err::<(), _>(Cancelled::BudgetExhausted).context("cannot link");
        assert_eq!(catch_cancelled(cancelled).unwrap(), None);
        assert_eq!(catch_cancelled(Ok(1)).unwrap(), Some(1));
        assert!(catch_cancelled::<()>(Err(anyhow!("interrupted"))).is_err());
    }
}
