//! Replays captured calls: restores a call's entry state in another process, makes the call, and
//! compares the exit state.
//!
//! Globals are restored to their addresses in that executable. Every other region is placed in an
//! arena, between guard zones that detect out-of-bounds accesses.

mod entry_state;
mod exit_state;
mod replayer;
mod routine_check;
mod target;

pub use replayer::describe_termination;
pub use routine_check::check_routines;
