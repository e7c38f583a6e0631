//! Diagnostics for users: why each function got its recipe, and which tools work on this machine.

pub mod doctor;
pub mod explain;
