//! The environment variables and file formats that `abc-sampler` and `abc-measure` share. Both
//! crates compile this file.

/// The directory to which each process writes its files.
pub const DIRECTORY_VARIABLE: &str = "ABC_SAMPLES";
/// If it is set, the sampling timer counts CPU time instead of wall time.
pub const CPU_CLOCK_VARIABLE: &str = "ABC_SAMPLE_CPU_CLOCK";

/// The extension of a process's list of loaded objects: paths separated by NUL.
pub const OBJECTS_EXTENSION: &str = "objects";
/// The extension of a process's samples: 64-bit words, of which the first is the count.
pub const SAMPLES_EXTENSION: &str = "samples";

/// A sample has an object's index from this bit upwards, and an address in that object below it.
pub const OBJECT_SHIFT: u32 = 48;
/// A sample with no application code on its stack.
pub const UNATTRIBUTED_SAMPLE: u64 = u64::MAX;

/// An empty file that is created if any process starts a thread.
pub const THREAD_MARKER_FILE: &str = "threads";
