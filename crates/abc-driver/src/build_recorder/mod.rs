//! Records a user's build, so that the tuner can replay any part of it without the build system.
//!
//! A compile is recorded as the front end's bitcode, and a link as copies of its inputs, so a replay
//! does not need the build directory. Files are identified by content digest, so an object is still
//! recognised after it has been moved or archived. Everything is in one directory, the *store*.

pub mod crates;
mod link_arguments;
mod recorder;
mod step;
mod store;

pub(crate) use self::recorder::run_and_record;
pub use self::step::{BuildStep, LinkArgument, RecordedLink, RecordedUnit};
pub use self::store::{get_stored_path, read_steps};
pub use crate::digest::compute_digest;
pub use crate::object_file::is_bitcode;
