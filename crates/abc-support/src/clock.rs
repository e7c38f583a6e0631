//! A monotonic clock that tests can simulate.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The system's monotonic clock (the default), or a simulated one. Copies share their time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    simulated_time: Option<&'static Mutex<Instant>>,
}

impl Clock {
    pub fn system() -> Clock {
        Clock::default()
    }

    /// A clock that advances only in [`Clock::sleep`]. It leaks a few bytes, so that clocks and
    /// budgets can be `Copy`.
    pub fn simulated() -> Clock {
        Clock { simulated_time: Some(Box::leak(Box::new(Mutex::new(Instant::now())))) }
    }

    pub fn now(&self) -> Instant {
        match self.simulated_time {
            Some(time) => *time.lock().expect("the clock's lock is not poisoned"),
            None => Instant::now(),
        }
    }

    pub fn elapsed_since(&self, start: Instant) -> Duration {
        self.now().saturating_duration_since(start)
    }

    /// Blocks for `duration`. A simulated clock advances by `duration` and returns immediately.
    pub fn sleep(&self, duration: Duration) {
        match self.simulated_time {
            Some(time) => *time.lock().expect("the clock's lock is not poisoned") += duration,
            None => std::thread::sleep(duration),
        }
    }
}
