//! Runs a loop in strips of 16 to 64 iterations, and skips the strips in which nothing happens.
//!
//! An iteration is *idle* if it has no side effect, takes no early exit, and changes no header phi
//! except inductions and counters. The other header phis are the loop's *state*. For each strip,
//! vector code tests whether all its iterations are idle in the current state. If so, it only adds
//! to the counters. If not, the original loop runs that strip. It also runs the last iterations.
//!
//! [`bitmask`] and [`precompute`] put other code in the same loop over strips.
//!
//! # Legality
//!
//! Only the original code changes the state or memory, or leaves the loop, so ties, NaNs, signed
//! zeros and aliasing need no special case. The test has to be right only up to the strip's first
//! iteration that is not idle, and until then the state and memory are those that it read. It may
//! call an idle iteration active, which is how it treats any condition that it cannot vectorize.
//!
//! The test reads ahead. If the original may skip a load, the scalar code records the page that the
//! load last read, and a strip is tested only if its elements lie in that page. The test repeats a
//! floating-point operation only if the original is certain to execute it on the same operands. It
//! compares other floats as integers, which raises no exception.

pub mod bitmask;
mod emitter;
mod float_order;
mod iteration_copy;
mod masks;
mod memory_counter;
mod operands;
mod plan;
pub mod precompute;
mod read_ahead;
mod rewrite;
mod shape;

pub use self::plan::StripPlan;

/// Promotes the variables, and hoists the comparisons' scalar parts out of the loop over strips.
pub const CLEANUP: &str = "sroa<preserve-cfg>,loop-mssa(licm<allowspeculation>),early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg";
