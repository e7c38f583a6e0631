//! Inlines all callees into the kernel routine, and promotes its locals to SSA values.
//!
//! No pass runs that would move a load or a store, or reassociate the arithmetic of subscripts.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use super::routine::KernelRoutine;
use crate::build::{BuildContext, FortranUnits, create_llvm_tool_command};
use crate::ir::{
    Definitions, Function, Instruction, Module, get_operand_type, parse_symbol, slice_from,
    split_tokens,
};

/// An identity function that replaces flang's multiplication of a subscript by a stride of 1. LLVM
/// would fold that away, and the subscript could then not be distinguished from the linearised
/// index.
pub const SUBSCRIPT_MARKER: &str = "@abc.subscript";

const PASSES: &str = "-passes=internalize,globaldce,always-inline,\
    function(sroa,instsimplify,simplifycfg,sroa,instsimplify,simplifycfg,sroa,instsimplify,dse,adce,simplifycfg),globaldce";

/// Replaces the runtime's TRANSFER. Between scalars of equal size, the result aliases the source.
/// Any other case remains a call into the runtime, which is rejected later.
const TRANSFER_IR: &str = "
define void @_FortranATransfer(ptr %result, ptr %source, ptr %mold, ptr %file, i32 %line) alwaysinline {
  %source_size_address = getelementptr i8, ptr %source, i64 8
  %source_size = load i64, ptr %source_size_address
  %mold_size_address = getelementptr i8, ptr %mold, i64 8
  %mold_size = load i64, ptr %mold_size_address
  %source_rank_address = getelementptr i8, ptr %source, i64 20
  %source_rank = load i8, ptr %source_rank_address
  %mold_rank_address = getelementptr i8, ptr %mold, i64 20
  %mold_rank = load i8, ptr %mold_rank_address
  %ranks = or i8 %source_rank, %mold_rank
  %are_scalars = icmp eq i8 %ranks, 0
  %have_equal_size = icmp eq i64 %source_size, %mold_size
  %is_supported = and i1 %are_scalars, %have_equal_size
  br i1 %is_supported, label %supported, label %unsupported
supported:
  %base = load ptr, ptr %source
  store ptr %base, ptr %result
  ret void
unsupported:
  call void @_FortranATransferOfArrays()
  ret void
}
declare void @_FortranATransferOfArrays()
";

static UNIT_STRIDE_MULTIPLICATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"= mul (?:nsw |nuw )*i64 (%\d+), 1(,|$)").expect("the pattern is valid")
});

/// Returns the IR of a module in which the kernel routine calls no other Fortran routine.
pub fn inline_callees(
    build_context: &BuildContext,
    fortran: &FortranUnits,
    kernel: &KernelRoutine,
) -> Result<String> {
    reject_io_and_recursion(kernel)?;
    let symbol = &kernel.routine.symbol;
    let mut llvm_link = create_llvm_tool_command("llvm-link")?;
    for unit in &fortran.units {
        llvm_link.arg(build_context.write_file("ll", prepare_unit(unit, symbol))?);
    }
    llvm_link.arg(build_context.write_file("ll", TRANSFER_IR)?);
    let linked_path = build_context.allocate_path("bc")?;
    build_context.run_tool(llvm_link.arg("-o").arg(&linked_path))?;

    let mut opt = create_llvm_tool_command("opt")?;
    opt.arg(PASSES).arg(format!("-internalize-public-api-list={symbol}"));
    build_context.run_tool(opt.args(["-discard-value-names", "-S"]).arg(linked_path))
}

fn reject_io_and_recursion(
    KernelRoutine { program, routine_index, .. }: &KernelRoutine,
) -> Result<()> {
    for index in program.list_callees_postorder([*routine_index]) {
        let routine = &program.routines[index];
        if let Some(statement) = &routine.effects.first_io_statement {
            let variables = match &statement.variables[..] {
                [] => String::new(),
                names => format!(" of {}", names.join(", ")),
            };
            bail!(
                "{routine} performs I/O{variables}, at {}; move it out of the loop",
                statement.source_location
            );
        }
        if program.list_callees_postorder(routine.effects.callees.iter().copied()).contains(&index)
        {
            bail!("{routine} is recursive, so it cannot be inlined into a kernel");
        }
    }
    Ok(())
}

/// Marks every function `alwaysinline`, marks the subscripts, and applies [`collect_rewrites`].
fn prepare_unit(unit: &str, kernel_symbol: &str) -> String {
    let module = Module::parse(unit);
    // A rewritten instruction has no result, so its opcode is at the start of its line in `unit`.
    let rewrites: HashMap<_, _> = (module.defined_functions().flat_map(collect_rewrites))
        .map(|(instruction, replacement)| (instruction.opcode.as_ptr(), replacement))
        .collect();
    let marker_call = format!("= call i64 {SUBSCRIPT_MARKER}(i64 $1)$2");
    let mut output = String::new();
    for line in unit.lines() {
        if let Some(replacement) = rewrites.get(&line.trim_start().as_ptr()) {
            output += replacement;
        } else if let Some(definition) = mark_always_inline(line, kernel_symbol) {
            output += &definition;
        } else {
            output += &UNIT_STRIDE_MULTIPLICATION.replace(line, &marker_call);
        }
        output.push('\n');
    }
    output + &format!("declare i64 {SUBSCRIPT_MARKER}(i64) nounwind willreturn memory(none)\n")
}

/// Rewrites a `define` line. The kernel routine also gets external linkage, so that `globaldce`
/// keeps it.
fn mark_always_inline(line: &str, kernel_symbol: &str) -> Option<String> {
    let signature = line.strip_prefix("define ")?;
    let declarator = split_tokens(signature).into_iter().find(|token| token.starts_with('@'))?;
    let declarator_end = line.len() - slice_from(line, declarator).len() + declarator.len();
    let (head, attributes) = line.split_at(declarator_end);
    let linkage = if parse_symbol(declarator) == Some(kernel_symbol) {
        "define "
    } else {
        "define internal "
    };
    Some(format!("{} alwaysinline{attributes}", head.replacen("define internal ", linkage, 1)))
}

/// Returns instructions, each with the IR that replaces it:
///
/// - A store of a whole descriptor becomes one store per field, which SROA can then promote.
/// - The `free` of a TRANSFER result is removed, since [`TRANSFER_IR`] allocates nothing.
/// - The default initialisation of a structure constructor's temporary is removed, since the
///   constructor sets every component.
fn collect_rewrites<'f, 'a>(function: &'f Function<'a>) -> Vec<(&'f Instruction<'a>, String)> {
    let definitions = function.index_definitions();
    let named_variables: HashSet<_> =
        function.filter_by_opcode("#dbg_declare").map(|record| record.operand_value(0)).collect();
    let is_derived_temporary = |value: &str| {
        definitions.get(value).is_some_and(|definition| {
            definition.opcode == "alloca"
                && definition.operands[0].starts_with('%')
                && !named_variables.contains(value)
        })
    };
    let mut rewrites = Vec::new();
    let (mut has_unfreed_transfer, mut follows_temporary_descriptor) = (false, false);
    for instruction in function.instructions() {
        let is_redundant = match instruction.callee() {
            Some("free") => std::mem::take(&mut has_unfreed_transfer),
            Some("_FortranAInitialize") => follows_temporary_descriptor,
            _ => false,
        };
        has_unfreed_transfer |= instruction.callee() == Some("_FortranATransfer");
        follows_temporary_descriptor = false;
        if is_redundant {
            rewrites.push((instruction, String::new()));
        } else if instruction.opcode == "store"
            && instruction.operands[0].starts_with("{ ptr, i64, i32")
        {
            let (initial_value, inserts) =
                list_inserted_fields(&definitions, instruction.operand_value(0));
            follows_temporary_descriptor =
                inserts.iter().any(|insert| is_derived_temporary(insert.operand_value(1)));
            let replacement =
                emit_field_stores(instruction, initial_value, &inserts, rewrites.len());
            rewrites.push((instruction, replacement));
        }
    }
    rewrites
}

/// Returns the start of the `insertvalue` chain that defines `aggregate`, and its instructions in order.
fn list_inserted_fields<'f, 'a>(
    definitions: &Definitions<'f, 'a>,
    mut aggregate: &'a str,
) -> (&'a str, Vec<&'f Instruction<'a>>) {
    let mut inserts = Vec::new();
    while let Some(insert) =
        definitions.get(aggregate).filter(|definition| definition.opcode == "insertvalue")
    {
        inserts.push(*insert);
        aggregate = insert.operand_value(0);
    }
    inserts.reverse();
    (aggregate, inserts)
}

/// `unique_id` distinguishes the new values from those of other rewrites in the function.
fn emit_field_stores(
    store: &Instruction,
    initial_value: &str,
    inserts: &[&Instruction],
    unique_id: usize,
) -> String {
    let (descriptor_type, destination) = (get_operand_type(store.operands[0]), store.operands[1]);
    let location = if store.location.is_empty() {
        String::new()
    } else {
        format!(", !dbg {}", store.location)
    };
    let mut lines = vec![format!("  store {descriptor_type} {initial_value}, {destination}")];
    for (insert_index, insert) in inserts.iter().enumerate() {
        let field = format!("%field{unique_id}.{insert_index}");
        let indices: String =
            insert.operands[2..].iter().map(|index| format!(", i32 {index}")).collect();
        lines.push(format!(
            "  {field} = getelementptr {descriptor_type}, {destination}, i32 0{indices}"
        ));
        lines.push(format!("  store {}, ptr {field}{location}", insert.operands[1]));
    }
    lines.join("\n")
}
