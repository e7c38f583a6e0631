//! Translates one LLVM instruction to C statements.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};

use super::operands::{KernelWriter, format_label, format_variable_name};
use super::operations::{emit_binary, emit_call, emit_cast, emit_comparison};
use crate::build::CHECKPOINT_SYMBOL;
use crate::cuda::accesses::TERMINATING_FUNCTIONS;
use crate::cuda::dependence::SharingMode;
use crate::ir::{GepOffset, Instruction, Type, get_operand_value};

/// A `malloc` of up to this many bytes can become a local array, since a GPU's heap is small.
const MAX_PROMOTED_MALLOC_BYTES: u64 = 4096;
/// Prefixes of the functions that have no effect in a kernel.
const IGNORED_FUNCTIONS: [&str; 5] =
    ["llvm.lifetime", "llvm.stack", "llvm.experimental.noalias", "llvm.assume", CHECKPOINT_SYMBOL];

/// Returns zero or more lines. `block_label` is that of the block that contains `instruction`.
pub fn translate_instruction<'a>(
    writer: &mut KernelWriter<'_, '_, 'a>,
    instruction: &Instruction<'a>,
    block_label: &str,
) -> Result<String> {
    let is_pointer_intrinsic =
        instruction.result_type == "ptr" && instruction.callee_or_predicate.starts_with("@llvm.");
    match instruction.opcode {
        "ret" => Ok("goto done;".to_owned()),
        "unreachable" => Ok("abc_abort();\nreturn;".to_owned()),
        "br" | "switch" => Ok(writer.emit_phi_copies(instruction, block_label)?
            + &writer.translate_branch(instruction)?),
        "store" => writer.translate_store(instruction),
        "alloca" => writer.translate_alloca(instruction),
        "call" if let Some(size) = writer.get_promotable_malloc_size(instruction.result) => {
            writer.declare_local_array(instruction.result, size);
            Ok(String::new())
        }
        "call" if instruction.result.is_empty() || is_pointer_intrinsic => {
            writer.translate_void_call(instruction)
        }
        _ => writer.translate_assignment(instruction),
    }
}

/// Returns the variable through which a phi's predecessors pass its next value.
fn format_phi_input_name(phi: &Instruction) -> String {
    format_variable_name(phi.result) + "_next"
}

/// Returns the type of the member that `indices` select, and its C access path, such as `.m1.m[0]`.
fn resolve_member(aggregate_type: &Type, indices: &[&str]) -> Result<(Type, String)> {
    let (mut member_type, mut path) = (aggregate_type, String::new());
    for index in indices {
        let index: usize = get_operand_value(index).parse()?;
        match member_type {
            Type::Struct(_) => write!(path, ".m{index}")?,
            _ => write!(path, ".m[{index}]")?,
        }
        member_type = member_type.member_type(index);
    }
    Ok((member_type.clone(), path))
}

impl<'a> KernelWriter<'_, '_, 'a> {
    /// Assigns the inputs of the phis in every successor of `branch`. Each phi reads its input into
    /// its own variable later, so phis that use each other's values stay correct.
    fn emit_phi_copies(&mut self, branch: &Instruction<'a>, block_label: &str) -> Result<String> {
        let mut copies = String::new();
        for successor_label in branch.successor_labels() {
            let successors =
                self.memory.function.blocks.iter().filter(|block| block.label == successor_label);
            let instructions = successors.flat_map(|block| &block.instructions);
            for phi in instructions.filter(|instruction| instruction.opcode == "phi") {
                let (value, _) = (phi.incoming_values())
                    .find(|(_, predecessor)| *predecessor == block_label)
                    .with_context(|| {
                        format!("the phi {} has no value for block {block_label}", phi.result)
                    })?;
                let value =
                    self.translate_value(self.parse_operand_type(phi.operands[0])?, value)?;
                writeln!(copies, "{} = {};", format_phi_input_name(phi), value.text)?;
            }
        }
        Ok(copies)
    }

    fn translate_branch(&mut self, branch: &Instruction<'a>) -> Result<String> {
        let labels: Vec<_> = branch.successor_labels().into_iter().map(format_label).collect();
        if let ("br", [label]) = (branch.opcode, &labels[..]) {
            return Ok(format!("goto {label};"));
        }
        let condition = self.translate_operand(branch.operands[0])?.text;
        if let ("br", [true_label, false_label]) = (branch.opcode, &labels[..]) {
            return Ok(format!("if ({condition}) goto {true_label};\ngoto {false_label};"));
        }
        // A switch lists its default label first, and then one `value, label` line per case.
        let (_, case_list) = branch.operands[1].split_once('[').unwrap_or_default();
        let mut statements = String::new();
        for (case, label) in
            case_list.lines().filter(|line| line.contains("label")).zip(&labels[1..])
        {
            let value =
                self.translate_operand(case.trim().split(',').next().unwrap_or_default())?;
            writeln!(statements, "if ({condition} == {}) goto {label};", value.text)?;
        }
        Ok(format!("{statements}goto {};", labels[0]))
    }

    /// A reduction's load yields the identity, so the stored value is this item's contribution.
    fn translate_store(&mut self, store: &Instruction<'a>) -> Result<String> {
        let (address, mode) = self.translate_address(store.operand_value(1))?;
        let value = self.translate_operand(store.operands[0])?;
        Ok(match mode {
            Some(SharingMode::Reduction { operator, c_type }) => {
                let operator = operator.format_c_name();
                format!(
                    "abc_reduce({operator}(), ({c_type} *)({address}), ({c_type}){});",
                    value.text
                )
            }
            _ => {
                format!("AT({}, {address}) = {};", self.format_type(&value.llvm_type)?, value.text)
            }
        })
    }

    fn translate_load(&mut self, load: &Instruction<'a>, loaded_type: &Type) -> Result<String> {
        Ok(match self.translate_address(load.operand_value(1))? {
            // A descriptor's base address is offset 0 in its target.
            (_, Some(_)) if *loaded_type == Type::Pointer => "0".to_owned(),
            (_, Some(SharingMode::Reduction { operator, c_type })) => {
                format!("{}::identity<{c_type}>()", operator.format_c_name())
            }
            (address, _) => format!("AT({}, {address})", self.format_type(loaded_type)?),
        })
    }

    fn translate_alloca(&mut self, alloca: &Instruction<'a>) -> Result<String> {
        let element_size = self.parse_operand_type(alloca.operands[0])?.size();
        let count_operand = alloca.operands.get(1).copied().unwrap_or("i64 1");
        let count = get_operand_value(count_operand);
        if !count.starts_with('%') {
            self.declare_local_array(alloca.result, element_size * count.parse::<u64>()?);
            return Ok(String::new());
        }
        let name = format_variable_name(alloca.result);
        self.prologue.push(format!("abc_automatic_array {name}_memory;\n  char *{name};"));
        let count = self.translate_operand(count_operand)?.text;
        Ok(format!("{name} = {name}_memory.reallocate({count} * {element_size});"))
    }

    fn declare_local_array(&mut self, value: &str, size: u64) {
        self.prologue.push(format!(
            "alignas(16) char {}[{}];",
            format_variable_name(value),
            size.max(1)
        ));
    }

    /// Returns the size of `value` if it is a small, constant-size `malloc` whose address does not escape.
    fn get_promotable_malloc_size(&self, value: &str) -> Option<u64> {
        let call =
            self.memory.definitions.get(value).filter(|call| call.callee() == Some("malloc"))?;
        let size = call.operand_value(0).parse().ok()?;
        let copies_address = |user: &Instruction| match user.opcode {
            "phi" | "select" => user.input_values().contains(&value),
            "store" => user.operand_value(0) == value,
            _ => false,
        };
        let is_small = (1..=MAX_PROMOTED_MALLOC_BYTES).contains(&size);
        (is_small && !self.memory.function.instructions().any(copies_address)).then_some(size)
    }

    fn translate_void_call(&mut self, call: &Instruction<'a>) -> Result<String> {
        let callee = call.callee().unwrap_or_default();
        let has_prefix =
            |prefixes: &[&str]| prefixes.iter().any(|prefix| callee.starts_with(prefix));
        Ok(match callee {
            _ if has_prefix(&IGNORED_FUNCTIONS) => String::new(),
            "free" if self.get_promotable_malloc_size(call.operand_value(0)).is_some() => {
                String::new()
            }
            _ if has_prefix(&TERMINATING_FUNCTIONS) => "abc_abort();".to_owned(),
            _ if callee.starts_with("llvm.mem") => self.translate_memory_intrinsic(call, callee)?,
            _ => self.translate_call(call)? + ";",
        })
    }

    fn translate_memory_intrinsic(
        &mut self,
        call: &Instruction<'a>,
        callee: &str,
    ) -> Result<String> {
        let (destination, _) = self.translate_address(call.operand_value(0))?;
        let length = self.translate_operand(call.operands[2])?.text;
        if !call.copies_memory() {
            let byte = self.translate_operand(call.operands[1])?.text;
            return Ok(format!("memset({destination}, {byte}, {length});"));
        }
        let (source, _) = self.translate_address(call.operand_value(1))?;
        // Device code has no memmove.
        let function = if callee.starts_with("llvm.memmove") { "abc_memmove" } else { "memcpy" };
        Ok(format!("{function}({destination}, {source}, {length});"))
    }

    fn translate_call(&mut self, call: &Instruction<'a>) -> Result<String> {
        let callee =
            call.callee().context("the routine calls a dummy procedure or a procedure pointer")?;
        let arguments: Result<Vec<_>> =
            call.operands.iter().map(|operand| self.translate_operand(operand)).collect();
        let expression = arguments.ok().and_then(|arguments| emit_call(callee, &arguments));
        expression.with_context(|| {
            format!(
                "the routine calls {callee}, which neither the --fortran sources nor CUDA define"
            )
        })
    }

    /// Declares the result's variable, and assigns to it.
    fn translate_assignment(&mut self, instruction: &Instruction<'a>) -> Result<String> {
        let (result_type, expression) = self.translate_expression(instruction)?;
        let is_offset = result_type == Type::Pointer
            && self.memory.resolve_pointer(instruction.result).is_some();
        let c_type = if is_offset { "i64".to_owned() } else { self.format_type(&result_type)? };
        let name = format_variable_name(instruction.result);
        let names = self.variables.entry(c_type).or_default();
        names.push(name.clone());
        if instruction.opcode == "phi" {
            names.push(format_phi_input_name(instruction));
        }
        Ok(format!("{name} = {expression};"))
    }

    /// Returns the result's type, and the C expression that computes it.
    fn translate_expression(&mut self, instruction: &Instruction<'a>) -> Result<(Type, String)> {
        let Instruction { result, opcode, operands, .. } = instruction;
        if *opcode == "call" {
            return Ok((
                self.parse_operand_type(instruction.result_type)?,
                self.translate_call(instruction)?,
            ));
        }
        let first_type = operands
            .first()
            .map_or(Ok(Type::Pointer), |operand| self.parse_operand_type(operand))?;
        let mut translate_operand = |index: usize| self.translate_operand(operands[index]);
        Ok(match *opcode {
            "phi" => (first_type, format_phi_input_name(instruction)),
            "freeze" => (first_type, translate_operand(0)?.text),
            "fneg" => (first_type, format!("-{}", translate_operand(0)?.text)),
            "select" => {
                let (condition, if_true) = (translate_operand(0)?.text, translate_operand(1)?);
                (
                    if_true.llvm_type,
                    format!("{condition} ? {} : {}", if_true.text, translate_operand(2)?.text),
                )
            }
            "extractvalue" | "extractelement" => {
                let (member_type, path) = resolve_member(&first_type, &operands[1..])?;
                (member_type, translate_operand(0)?.text + &path)
            }
            "insertvalue" | "insertelement" => {
                // The statement becomes `result = aggregate, result.path = member;`.
                let (_, path) = resolve_member(&first_type, &operands[2..])?;
                let (aggregate, member) = (translate_operand(0)?.text, translate_operand(1)?.text);
                (
                    first_type,
                    format!("{aggregate}, {}{path} = {member}", format_variable_name(result)),
                )
            }
            "load" => {
                let expression = self.translate_load(instruction, &first_type)?;
                (first_type, expression)
            }
            "getelementptr" => (Type::Pointer, self.translate_gep(instruction)?),
            _ => self.translate_arithmetic(instruction, first_type)?,
        })
    }

    fn translate_gep(&mut self, gep: &Instruction<'a>) -> Result<String> {
        let mut sum = self.translate_operand(gep.operands[1])?.text;
        for offset in self.memory.module.decompose_gep(gep)? {
            match offset {
                GepOffset::Constant(0) => {}
                GepOffset::Constant(bytes) => write!(sum, " + {bytes}")?,
                GepOffset::Scaled { index, stride } => {
                    let index = self.translate_operand(index)?;
                    write!(sum, " + (i{}){} * {stride}ll", 8 * index.llvm_type.size(), index.text)?;
                }
            }
        }
        Ok(sum)
    }

    /// Translates a cast, a binary operator or a comparison.
    fn translate_arithmetic(
        &mut self,
        instruction: &Instruction<'a>,
        operand_type: Type,
    ) -> Result<(Type, String)> {
        let Instruction { opcode, operands, callee_or_predicate: predicate, result_type, .. } =
            instruction;
        let format_error =
            || format!("the LLVM instruction `{opcode} {predicate}` is not supported in a kernel");
        // A shared pointer is only an offset here, so it cannot be compared with null.
        ensure!(
            instruction
                .input_values()
                .iter()
                .all(|input| self.memory.resolve_pointer(input).is_none()),
            "PRESENT, ALLOCATED and ASSOCIATED of a shared variable are not supported in a kernel"
        );
        let left = self.translate_operand(operands[0])?;
        if !result_type.is_empty() {
            let target_type = self.parse_operand_type(result_type)?;
            let expression =
                emit_cast(opcode, &left, &target_type, &self.format_type(&target_type)?);
            return Ok((target_type, expression.with_context(format_error)?));
        }
        let right = self
            .translate_value(operand_type.clone(), operands.get(1).with_context(format_error)?)?;
        if predicate.is_empty() {
            Ok((operand_type, emit_binary(opcode, &left, &right).with_context(format_error)?))
        } else {
            Ok((
                Type::Integer(1),
                emit_comparison(predicate, &left, &right).with_context(format_error)?,
            ))
        }
    }
}
