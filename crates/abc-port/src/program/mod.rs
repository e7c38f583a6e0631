//! The routines, globals and types of a Fortran program, extracted from flang's IR.

mod bound_expr;
mod debug_info;
mod declaration;
mod fortran_program;
mod routine;
mod side_effects;
mod storage;
mod value_tracer;

use anyhow::Result;

use crate::ir::Module;
pub use bound_expr::{AddressBase, BoundExpr, BoundInput};
pub use declaration::{Component, Declaration, DerivedType, ElementType, Indirection};
pub use fortran_program::FortranProgram;
pub use routine::{MAIN_SYMBOL, ModRef, Parameter, Routine};
pub use storage::{Storage, StorageClass, Variable};

/// Analyses the IR of all the program's translation units.
///
/// Capture files store indices of routines and derived types, so their order must stay stable.
pub fn read_program(units: &[String]) -> Result<FortranProgram> {
    let _span = tracing::info_span!("read_program").entered();
    let modules: Vec<_> = units.iter().map(|text| Module::parse(text)).collect();
    let mut program = debug_info::read_debug_info(&modules)?;
    side_effects::compute_side_effects(&mut program, &modules);
    Ok(program)
}
