//! Controls a running program through the agent (`agent.c`) that is linked into it.

mod credentials;
mod outputs;
mod process;
mod protocol;

pub use outputs::RunOutputs;
pub use process::AgentProcess;
pub use protocol::{AgentCommand, AgentEvent, CheckpointArray};
