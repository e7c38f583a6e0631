//! Time budgets.

use std::time::{Duration, Instant};

use crate::Clock;

/// A wall-clock time limit, measured from [`Budget::start`].
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    clock: Clock,
    start_time: Instant,
    pub total: Duration,
}

impl Budget {
    pub fn start(clock: Clock, total: Duration) -> Budget {
        Budget { clock, start_time: clock.now(), total }
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn elapsed(&self) -> Duration {
        self.clock.elapsed_since(self.start_time)
    }

    pub fn remaining(&self) -> Duration {
        self.total.saturating_sub(self.elapsed())
    }

    pub fn is_exhausted(&self) -> bool {
        self.remaining().is_zero()
    }

    /// A budget with the same start time that ends `reserve` earlier.
    pub fn with_reserve(&self, reserve: Duration) -> Budget {
        Budget { total: self.total.saturating_sub(reserve), ..*self }
    }

    /// A budget with the same start time that ends after `fraction` of the remaining time.
    pub fn take_fraction(&self, fraction: f64) -> Budget {
        self.with_reserve(self.remaining().mul_f64(1.0 - fraction))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn derived_budgets_share_the_start_time_and_saturate_at_zero() {
        let clock = Clock::simulated();
        let budget = Budget::start(clock, 100 * SECOND);
        clock.sleep(20 * SECOND);
        let quarter = budget.take_fraction(0.25);
        assert_eq!((quarter.elapsed(), quarter.remaining()), (20 * SECOND, 20 * SECOND));
        assert_eq!(budget.with_reserve(30 * SECOND).remaining(), 50 * SECOND);
        assert!(budget.with_reserve(200 * SECOND).is_exhausted());
        clock.sleep(25 * SECOND);
        assert!(quarter.is_exhausted() && !budget.is_exhausted());
    }
}
