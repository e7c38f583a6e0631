//! Runs the Fortran program, and records the state that a port must reproduce.

mod arguments;
mod globals;
mod recorder;
mod records;
mod sampling;

pub use arguments::{Argument, ArgumentRanges, locate_arguments, read_pointer_slot};
pub use globals::{Globals, StorageLocation};
pub use recorder::{Recorder, read_checkpoint_view, set_countdown};
pub use records::{CapturedCall, Captures, CheckpointSample, ReferenceRun};
pub use sampling::CallSelection;
