//! Rewrites a translation unit's IR so that calls can be captured, replayed or replaced by a port.
//!
//! A captured routine is renamed and put behind a *wrapper*, which decrements a countdown on each
//! call. When that reaches zero, the wrapper spills the parameters to a *frame* and notifies the
//! agent before and after the call. An *invoker* does the reverse for a replay: it loads the
//! parameters from a frame and calls the routine.

use std::fmt::Write;

use crate::ir::{Function, parse_symbol, split_tokens, split_top_level};
use crate::program::{FortranProgram, Routine};

/// A frame has one slot for the result, followed by one per parameter.
pub const FRAME_SLOT_BYTES: usize = 32;
/// The library's `abc_checkpoint`, which is empty. The agent overrides it.
pub const CHECKPOINT_SYMBOL: &str = "_QMabc_portPabc_checkpoint";

#[derive(Clone, Copy)]
pub enum Instrumentation<'a> {
    /// These routines get a wrapper and an invoker.
    Capture(&'a [usize]),
    /// These routines get an invoker, and weak linkage so that a port overrides them.
    Replace(&'a [usize]),
    /// No routine is inlined, so that each has its own profile samples.
    Profile,
}

pub fn compute_slot_offset(parameter_index: usize) -> usize {
    FRAME_SLOT_BYTES * (parameter_index + 1)
}

pub fn compute_frame_size(routine: &Routine) -> usize {
    compute_slot_offset(routine.parameters.len())
}

pub fn format_countdown_symbol(routine: &Routine) -> String {
    format!("abc.countdown.{}", routine.symbol)
}

pub fn format_invoker_symbol(routine: &Routine) -> String {
    format!("abc.invoke.{}", routine.symbol)
}

pub fn instrument_unit(program: &FortranProgram, unit: &str, mode: Instrumentation) -> String {
    let (mut output, mut new_definitions) = (String::with_capacity(unit.len()), String::new());
    for line in unit.lines() {
        let rewritten_line = if line.starts_with("define ") {
            instrument_definition(program, line, mode, &mut new_definitions)
        } else {
            export_global(program, line)
        };
        output += rewritten_line.as_deref().unwrap_or(line);
        output.push('\n');
    }
    if matches!(mode, Instrumentation::Capture(_)) && !new_definitions.is_empty() {
        new_definitions +=
            "declare i1 @abc_port_enter(i64, ptr, ptr)\ndeclare void @abc_port_leave(i1)\n";
    }
    output + &new_definitions
}

/// Returns the replacement of a `define` line, if it needs one, and appends any wrapper and invoker
/// to `new_definitions`.
fn instrument_definition(
    program: &FortranProgram,
    line: &str,
    mode: Instrumentation,
    new_definitions: &mut String,
) -> Option<String> {
    let symbol = Function::parse_signature(line)?.symbol;
    let attribute_group =
        split_tokens(line).into_iter().find(|token| token.starts_with('#')).unwrap_or("");
    let set_linkage = |linkage: &str| {
        let signature = line.trim_start_matches("define ").trim_start_matches("internal ");
        format!("define {linkage} {signature}")
    };
    match (mode, program.find_routine_by_symbol(symbol)) {
        (Instrumentation::Profile, _) => {
            let attributes = format!(" {attribute_group} ");
            Some(line.replacen(&attributes, &format!(" noinline{attributes}"), 1))
        }
        (Instrumentation::Capture(routines), Some(index)) if routines.contains(&index) => {
            *new_definitions += &emit_wrapper(&program.routines[index], index, attribute_group);
            *new_definitions += &emit_invoker(&program.routines[index]);
            let quote = if line.contains("@\"") { "\"" } else { "" };
            let name = format!("@{quote}{symbol}{quote}");
            Some(set_linkage("internal").replacen(&name, &format!("@\"{symbol}.fortran\""), 1))
        }
        (Instrumentation::Replace(routines), Some(index)) if routines.contains(&index) => {
            *new_definitions += &emit_invoker(&program.routines[index]);
            Some(set_linkage("weak"))
        }
        _ => (symbol == CHECKPOINT_SYMBOL).then(|| set_linkage("weak")),
    }
}

/// Gives a shared global external linkage, so that LLVM neither splits nor removes it, and an
/// alignment that suffices for any declaration in C.
fn export_global(program: &FortranProgram, line: &str) -> Option<String> {
    let (name, body) = line.split_once(" = ").filter(|_| line.starts_with('@'))?;
    let storage = program.find_storage(parse_symbol(name)?)?;
    if body.starts_with("external ") || !program.is_shared(storage) {
        return None;
    }
    let mut clauses = split_top_level(body.trim_start_matches("internal "), b',');
    clauses.retain(|clause| !clause.starts_with("align "));
    clauses.insert(1, "align 64");
    Some(format!("{name} = {}", clauses.join(", ")))
}

/// Formats the parameters as `%p0`, `%p1` and so on, for both definitions and calls.
fn format_arguments(routine: &Routine) -> String {
    let arguments = routine.parameters.iter().enumerate().map(|(index, parameter)| {
        format!("{} {} %p{index}", parameter.llvm_type, parameter.attributes)
    });
    arguments.collect::<Vec<_>>().join(", ")
}

/// The instructions for forwarding the parameters to another function.
struct ForwardingCall {
    call: String,
    /// Stores the result in the frame. Empty for a subroutine.
    store_result: String,
    return_result: String,
}

impl ForwardingCall {
    fn new(routine: &Routine, callee: &str, result: &str) -> Self {
        let return_type = &routine.llvm_return_type;
        let call = format!("call {return_type} @\"{callee}\"({})", format_arguments(routine));
        if return_type == "void" {
            return Self {
                call,
                store_result: String::new(),
                return_result: "ret void".to_owned(),
            };
        }
        Self {
            call: format!("{result} = {call}"),
            store_result: format!("store {return_type} {result}, ptr %frame"),
            return_result: format!("ret {return_type} {result}"),
        }
    }
}

/// Emits one load or store per parameter slot. `format_access` receives the parameter's index and
/// type, and returns the instruction without its address operand.
fn emit_slot_accesses(routine: &Routine, format_access: impl Fn(usize, &str) -> String) -> String {
    let mut text = String::new();
    for (index, parameter) in routine.parameters.iter().enumerate() {
        let offset = compute_slot_offset(index);
        _ = writeln!(text, "  %slot{index} = getelementptr i8, ptr %frame, i64 {offset}");
        _ = writeln!(text, "  {}, ptr %slot{index}", format_access(index, &parameter.llvm_type));
    }
    text
}

fn emit_wrapper(routine: &Routine, routine_index: usize, attribute_group: &str) -> String {
    let Routine { symbol, llvm_return_type: return_type, .. } = routine;
    let (parameters, countdown) = (format_arguments(routine), format_countdown_symbol(routine));
    let original_symbol = format!("{symbol}.fortran");
    let ForwardingCall { call: fast_call, return_result: fast_return, .. } =
        ForwardingCall::new(routine, &original_symbol, "%fast_result");
    let ForwardingCall { call: sampled_call, return_result: sampled_return, .. } =
        ForwardingCall::new(routine, &format!("{symbol}.sampled"), "%sampled_result");
    let ForwardingCall { call, store_result, .. } =
        ForwardingCall::new(routine, &original_symbol, "%result");
    // The result is reloaded, since fault injection may have changed it in the frame.
    let return_from_frame = match return_type.as_str() {
        "void" => "ret void".to_owned(),
        _ => format!("%reloaded = load {return_type}, ptr %frame\n  ret {return_type} %reloaded"),
    };
    let spills =
        emit_slot_accesses(routine, |index, llvm_type| format!("store {llvm_type} %p{index}"));
    let frame_size = compute_frame_size(routine);
    format!(
        r#"@"{countdown}" = global i64 0
define {return_type} @"{symbol}"({parameters}) {attribute_group} {{
  %count = load i64, ptr @"{countdown}"
  %decremented = add i64 %count, -1
  store i64 %decremented, ptr @"{countdown}"
  %is_sampled = icmp eq i64 %decremented, 0
  br i1 %is_sampled, label %sampled_path, label %fast_path
fast_path:
  {fast_call}
  {fast_return}
sampled_path:
  {sampled_call}
  {sampled_return}
}}
define internal {return_type} @"{symbol}.sampled"({parameters}) cold noinline {attribute_group} {{
  %frame = alloca [{frame_size} x i8], align 16
{spills}  %is_captured = call i1 @abc_port_enter(i64 {routine_index}, ptr %frame, ptr @"{countdown}")
  {call}
  {store_result}
  call void @abc_port_leave(i1 zeroext %is_captured)
  {return_from_frame}
}}
"#
    )
}

fn emit_invoker(routine: &Routine) -> String {
    let symbol = format_invoker_symbol(routine);
    let loads =
        emit_slot_accesses(routine, |index, llvm_type| format!("%p{index} = load {llvm_type}"));
    let ForwardingCall { call, store_result, .. } =
        ForwardingCall::new(routine, &routine.symbol, "%result");
    format!(
        "define void @\"{symbol}\"(ptr %frame) {{\n{loads}  {call} noinline\n  {store_result}\n  ret void\n}}\n"
    )
}
