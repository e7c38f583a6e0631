//! Typed wrappers around LLVM's C API. `handles.rs` defines the types, and each has a module with
//! its methods. [`Builder`] is the only code that creates instructions.

mod address;
mod attributes;
mod block;
mod builder;
mod c_api;
mod call;
mod control_flow;
mod function;
mod handles;
mod instruction;
mod line_tags;
mod module;
mod standalone;
mod symbols;
mod types;
mod value;

pub use address::PAGE_SIZE;
pub use attributes::AttributeOwner;
pub use builder::Builder;
pub use c_api::non_null;
pub use control_flow::BlockCopies;
pub use handles::{Block, Call, Function, Module, Type, Value};
pub use line_tags::decode_line_tag;
pub use llvm_sys::{
    LLVMIntPredicate as IntPredicate, LLVMOpcode as Opcode, LLVMValueKind as ValueKind,
};
pub use standalone::{Context, MemoryBuffer, TargetMachine};
