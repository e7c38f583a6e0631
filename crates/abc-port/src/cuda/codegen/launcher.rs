//! Generates the host function that Fortran calls, which transfers the buffers and launches the kernel.

use std::collections::BTreeSet;

use anyhow::Result;
use minijinja::value::Serde;

use super::buffers::{DeviceBuffer, format_c_parameter_name};
use crate::c::to_c_identifier;
use crate::cuda::accesses::SharedObject;
use crate::cuda::dependence::SharingPlan;
use crate::cuda::routine::KernelRoutine;
use crate::generated::render_template;
use crate::program::{AddressBase, BoundInput, Parameter};

pub fn generate_launcher(
    kernel: &KernelRoutine,
    plan: &SharingPlan,
    buffers: &[DeviceBuffer],
) -> Result<String> {
    let parameters = &kernel.routine.parameters;
    let format_name = |index| format_c_parameter_name(kernel, index);
    let format_declaration =
        |index: usize| format_parameter(&parameters[index], &format_name(index));
    let item_type = kernel.item_parameter.and_then(|index| format_integer_type(&parameters[index]));
    let item_index = match kernel.item_parameter {
        Some(index) if parameters[index].is_reference() => format!("*{}", format_name(index)),
        Some(index) => format_name(index),
        None => "1".to_owned(),
    };
    let context = minijinja::context! {
        name => kernel.format_c_name(),
        fortran_call => format_launcher_call(kernel),
        global_symbols => list_global_symbols(plan),
        buffers => Serde(buffers),
        item_type => item_type.unwrap_or("i32".to_owned()),
        item_index,
        routine_symbol => to_c_identifier(&kernel.routine.symbol),
        routine_parameters => Vec::from_iter((0..parameters.len()).map(format_declaration)),
        launcher_parameters => Vec::from_iter(kernel.list_launcher_parameters().map(format_declaration)),
        launcher_arguments => Vec::from_iter(kernel.list_launcher_parameters().map(format_name)),
    };
    render_template(include_str!("launch.cu.jinja"), context)
}

/// Formats the Fortran statement that calls the launcher.
pub fn format_launcher_call(kernel: &KernelRoutine) -> String {
    let parameters = &kernel.routine.parameters;
    let arguments: String = (kernel.list_launcher_parameters())
        .filter(|&index| parameters[index].declaration.is_some())
        .map(|index| {
            let section =
                if kernel.per_item_parameters.contains(&index) { "(first:last)" } else { "" };
            format!(", {}{section}", parameters[index].name)
        })
        .collect();
    format!("call {}_launch(first, last{arguments})", kernel.format_c_name())
}

/// Returns a type such as `i32` for a scalar integer parameter.
fn format_integer_type(parameter: &Parameter) -> Option<String> {
    let declaration = parameter.declaration.as_ref().filter(|_| parameter.is_scalar_integer())?;
    Some(format!("i{}", 8 * declaration.element_type.size(&[])))
}

fn format_parameter(parameter: &Parameter, name: &str) -> String {
    match parameter.llvm_type.as_str() {
        "ptr" => format!("{} *{name}", format_integer_type(parameter).as_deref().unwrap_or("void")),
        // A COMPLEX value is passed in one SSE register, like a double.
        "<2 x float>" => format!("double {name}"),
        llvm_type => format!("{llvm_type} {name}"),
    }
}

/// Returns the globals that the buffers' addresses and sizes refer to.
fn list_global_symbols(plan: &SharingPlan) -> BTreeSet<String> {
    let mut symbols = BTreeSet::new();
    for (region, _) in plan.regions.iter().filter(|(region, _)| region.is_linkable) {
        if let SharedObject::Global(symbol) = &region.object {
            symbols.insert(to_c_identifier(symbol));
        }
        for input in region.size.iter().flat_map(|size| size.list_inputs()) {
            if let BoundInput::Load { base: AddressBase::Global(symbol), .. } = input {
                symbols.insert(to_c_identifier(symbol));
            }
        }
    }
    symbols
}
