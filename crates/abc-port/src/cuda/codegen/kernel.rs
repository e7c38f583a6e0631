//! Generates the kernel, with a C variable for each SSA value and a label for each basic block.

use std::fmt::Write;

use anyhow::{Context, Result};
use minijinja::value::Serde;

use super::buffers::DeviceBuffer;
use super::operands::{KernelWriter, format_label, format_variable_name};
use super::statements::translate_instruction;
use crate::cuda::accesses::{AccessAnalysis, MemoryAccess};
use crate::cuda::dependence::{SharingMode, SharingPlan};
use crate::cuda::routine::KernelRoutine;
use crate::generated::render_template;
use crate::ir::{Type, get_operand_value};

const VARIABLES_PER_LINE: usize = 12;

pub fn generate_kernel(
    kernel: &KernelRoutine,
    memory: &AccessAnalysis,
    plan: &SharingPlan,
    buffers: &[DeviceBuffer],
) -> Result<String> {
    let mut writer = KernelWriter::new(memory, plan, buffers);
    emit_parameters(&mut writer, kernel)?;
    let body = translate_body(&mut writer)?;

    let KernelWriter { structs, constant_tables, variables, prologue, .. } = writer;
    let definitions =
        structs.into_iter().map(|(_, definition)| definition).chain(constant_tables.into_values());
    let declarations = variables.iter().flat_map(|(c_type, names)| {
        names.chunks(VARIABLES_PER_LINE).map(move |names| format!("{c_type} {};", names.join(", ")))
    });
    let context = minijinja::context! {
        name => kernel.format_c_name(),
        buffers => Serde(buffers),
        definitions => Vec::from_iter(definitions),
        declarations => Vec::from_iter(declarations),
        prologue,
        body,
    };
    render_template(include_str!("kernel.cuh.jinja"), context)
}

/// Defines a variable for each of the routine's parameters.
fn emit_parameters(writer: &mut KernelWriter, kernel: &KernelRoutine) -> Result<()> {
    let value_parameters: Vec<_> = kernel.list_value_parameters().collect();
    for (index, parameter) in writer.memory.function.parameters.iter().enumerate() {
        let name = format_variable_name(get_operand_value(parameter));
        let llvm_type = writer.parse_operand_type(parameter)?;
        let definition = if kernel.item_parameter == Some(index) {
            match &kernel.routine.parameters[index].declaration {
                Some(declaration) if llvm_type == Type::Pointer => {
                    let bits = 8 * declaration.element_type.size(&[]);
                    format!(
                        "i{bits} loop_index = item;\n  char *const {name} = (char *)&loop_index;"
                    )
                }
                _ => format!("const {} {name} = item;", writer.format_type(&llvm_type)?),
            }
        } else if let Some(value_index) = value_parameters.iter().position(|&other| other == index)
        {
            let buffer = &writer.buffers[writer.plan.regions.len() + value_index].identifier;
            let c_type = writer.format_type(&llvm_type)?;
            format!("const {c_type} {name} = AT({c_type}, {buffer});")
        } else {
            // A shared pointer is represented by its offset.
            format!("const i64 {name} = 0;")
        };
        writer.prologue.push(definition);
    }
    Ok(())
}

fn translate_body(writer: &mut KernelWriter) -> Result<String> {
    let memory = writer.memory;
    let (mut body, mut previous_location) = (String::new(), String::new());
    let mut accesses = memory.accesses.iter().peekable();
    for block in &memory.function.blocks {
        if !body.is_empty() {
            writeln!(body, "{}:", format_label(&block.label))?;
        }
        for instruction in
            block.instructions.iter().filter(|instruction| !instruction.is_debug_record())
        {
            let location = memory.module.format_location(instruction.location);
            let statements = translate_instruction(writer, instruction, &block.label)
                .with_context(|| format!("at {location}"))?;
            if location != previous_location && !location.ends_with(":0") && !statements.is_empty()
            {
                writeln!(body, "  // {}", location.escape_default())?;
                previous_location = location;
            }
            while let Some(access) =
                accesses.next_if(|access| std::ptr::eq(access.instruction, instruction))
            {
                if let Some(check) = emit_race_check(writer, access)? {
                    writeln!(body, "  {check}")?;
                }
            }
            for line in statements.lines() {
                writeln!(body, "  {line}")?;
            }
        }
    }
    Ok(body)
}

/// Returns the check that must precede `access`, if its region is checked at run time.
fn emit_race_check<'a>(
    writer: &mut KernelWriter<'_, '_, 'a>,
    access: &MemoryAccess<'_, 'a>,
) -> Result<Option<String>> {
    let region_index = writer.region_indices[access.address];
    let ((region, SharingMode::RuntimeChecked { granularity }), Some(table_index)) =
        (&writer.plan.regions[region_index], writer.buffers[region_index].owner_table)
    else {
        return Ok(None);
    };
    let size = match access.size {
        Some(size) => size.to_string(),
        None => writer.translate_operand(access.instruction.operands[2])?.text,
    };
    let offset = writer.translate_value(Type::Pointer, access.address)?.text;
    let (name, owners) = (region.name.escape_default(), &writer.buffers[table_index].identifier);
    Ok(Some(format!(
        "abc_check_race<{granularity}>(\"{name}\", {owners}, thread, {offset} - {}, {size});",
        region.offset
    )))
}
