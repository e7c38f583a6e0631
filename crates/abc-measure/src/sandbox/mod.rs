//! Runs commands in a private copy-on-write [`View`] of the file system, with bubblewrap.
//!
//! Every directory in a view is an overlay or read-only, unless the caller shares it. So nothing
//! has to be restored after a run, even if the command or abc is killed. The changes of one run can
//! be stored in a [`Layer`], on top of which later commands run.

mod host;
mod layer;
mod mounts;
mod session;
mod storage;
mod unmapped;
pub(crate) mod view;

pub(crate) use host::MAX_SETUP_ATTEMPT_COUNT;
pub use host::create_temporary_directory;
pub use layer::Layer;
pub use session::SandboxSession;
pub use view::View;
