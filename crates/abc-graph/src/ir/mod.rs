//! The intermediate representation: a dataflow graph of pure ops with static shapes.
//!
//! Each op corresponds to one op of MLIR's `linalg`, `tensor` or `scf` dialect. Having an IR before
//! MLIR's text lets constants be folded and weights be packed without ever being printed.
//!
//! An *axis* belongs to a tensor. A *dim* is a loop of an op's iteration space, as in an affine
//! map, and its *extent* is its trip count.

mod access;
mod affine;
mod arithmetic;
mod blocks;
mod builder;
mod fold;
mod graph;
mod layout;
mod node;
mod scalar_op;

pub use access::StridedAccess;
pub use affine::{AffineExpr, AffineMap};
pub use arithmetic::broadcast_shapes;
pub use blocks::{BlockTree, Statement};
pub use builder::{Expr, GraphBuilder, LoopVariable};
pub use fold::SMALL_TENSOR_ELEMENT_COUNT;
pub use graph::{Graph, GraphIo, StatusOutput};
pub use node::{GenericOp, Node, Op, RegionId, ValueId, WhileOp};
pub use scalar_op::{FLOAT32_PRECISION_MASK, MathOp, ScalarOp};
