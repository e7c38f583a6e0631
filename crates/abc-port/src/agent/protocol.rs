//! The messages between abc and the agent. They must match the enums in `agent.c`.

use abc_measure::RunStatus;

/// The agent blocks after each event, until it receives a command.
#[derive(Debug)]
pub enum AgentEvent {
    /// The program is about to enter `main`.
    Start,
    /// A sampled call is about to start. The frame holds its parameters.
    Enter {
        routine_index: usize,
        frame_address: u64,
    },
    /// The innermost sampled call has returned. Its frame holds the result.
    Leave,
    Checkpoint {
        name: String,
        array: CheckpointArray,
    },
    /// The program is running its exit handlers. Its memory is still readable.
    Exit,
    /// The result of a command.
    Reply(u64),
    /// The process has ended, or its deadline has passed. The agent does not send this.
    Terminated(RunStatus),
}

/// The array argument of `abc_checkpoint`.
#[derive(Clone, Copy, Debug)]
pub struct CheckpointArray {
    pub address: u64,
    pub element_count: u64,
    /// 0 if the caller is Fortran, in which case `address` points to a descriptor.
    pub element_size: u64,
}

#[derive(Clone, Copy)]
pub enum AgentCommand {
    Resume,
    /// Calls the function at the first operand, with the second operand as its argument.
    Invoke,
    /// Replaces the replay arena with a new one of the given size, and returns its address or 0.
    MapArena,
    /// Returns the end of the heap allocation or stack that contains the given address, or 0.
    FindAllocationEnd,
    /// Starts recording heap allocations, for `FindAllocationEnd`.
    TrackAllocations,
    /// Makes `malloc` zero-fill, and makes the standard output line-buffered.
    MakeDeterministic,
    /// Calls `exit`, which flushes the open files.
    Exit,
}
