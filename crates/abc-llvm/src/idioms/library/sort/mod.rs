//! `sort`: specializes `qsort`, `qsort_r` and `bsearch` for a known comparator and element size.
//!
//! The library makes an indirect call for each comparison, branches on its result, and moves elements
//! of a run-time size. The call is redirected to an instance of `qsort.ll` or `bsearch.ll`, in which
//! the size is a constant and the comparator is inlined.
//!
//! Programs depend on the order of equal elements, and have inconsistent comparators or ones that
//! compare addresses. So an instance makes the same comparisons as glibc, in the same order, with
//! the same addresses, and with the array in the same state. That also holds if the comparator throws
//! or calls `longjmp`. Every release of glibc has the same algorithms:
//!
//! - `qsort` is a top-down merge sort whose left half has `count / 2` elements. It merges into a
//!   buffer, takes the left element unless it compares greater, and copies the result back. For
//!   elements of over 32 bytes it sorts pointers, and then permutes the array.
//! - `bsearch` probes element `count / 2` of the remaining range.
//!
//! An instance calls the library if the function is not glibc's, or if glibc might have no buffer,
//! since it then uses another algorithm. Its buffer is on the stack only where glibc's is, and the
//! comparator is inlined only into functions that do not recurse, so it needs no more stack for each
//! level of the merge sort than glibc does.

mod template;

use self::template::Specialization;
use super::glibc::{self, CType};
use crate::analysis::Analyses;
use crate::idioms::matcher::{
    DEFAULT_CLEANUP, MatchResult, Matcher, Mismatch, Require, Transformation,
};
use crate::ir::{Builder, Call, Function, IntPredicate, Opcode, Value, ValueKind};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Call(match_call), cleanup: DEFAULT_CLEANUP };

/// Keeps the buffer's size from overflowing.
const MAX_ELEMENT_BYTES: i64 = 1 << 24;
/// The limits for a call that chooses among several comparators.
const MAX_INSTANCE_COUNT: usize = 6;
const MAX_SEARCHED_VALUE_COUNT: usize = 32;

fn match_call(analyses: &Analyses, call: Call, parameter: u32) -> MatchResult<'_> {
    use CType::*;
    let name = glibc::get_callee_name(call)?;
    let (result, parameters, size_index): (_, &[CType], _) = match name {
        "qsort" => (Void, &[Pointer, Size, Size, Pointer], 2),
        "qsort_r" => (Void, &[Pointer, Size, Size, Pointer, Pointer], 2),
        "bsearch" => (Pointer, &[Pointer, Pointer, Size, Size, Pointer], 3),
        _ => return Err(Mismatch::Unrelated),
    };
    glibc::check_call(call, result, parameters)?;
    let element_size = (call.0.operand(size_index).as_integer())
        .filter(|size| (1..=MAX_ELEMENT_BYTES).contains(size))
        .or_reject("the element size is not a constant from 1 byte to 16 MiB")?;
    let comparator = call.0.operand(size_index + 1);
    let comparators = list_known_functions(comparator);
    (!comparators.is_empty()).or_reject("the comparator is not known at compile time")?;
    let has_context = name == "qsort_r";
    let comparator_parameters = &[Pointer; 3][..2 + usize::from(has_context)];
    (comparators.iter().all(|&it| glibc::has_prototype(it, Int, comparator_parameters)))
        .or_reject("the comparator does not take the expected pointers and return `int`")?;
    template::can_link(analyses.function.module())
        .or_reject("the file has a static function with the name of a library function")?;
    let specialize = move |comparator| Specialization {
        context: analyses.context,
        caller: analyses.function,
        name,
        comparator,
        element_size: element_size as u64,
        has_context,
        uses_branches: parameter == 1,
    };
    Ok(Box::new(move || redirect_call(call, comparator, comparators.into_iter().map(specialize))))
}

/// The functions that `pointer` is, or that a tree of phis and `select`s chooses it from.
fn list_known_functions(pointer: Value) -> Vec<Function> {
    let (mut values, mut index) = (vec![pointer], 0);
    while let Some(&value) = values.get(index).filter(|_| values.len() < MAX_SEARCHED_VALUE_COUNT) {
        if value.is_phi() || value.is(Opcode::LLVMSelect) {
            for operand in value.operands().take(MAX_SEARCHED_VALUE_COUNT) {
                values.extend((!values.contains(&operand)).then_some(operand));
            }
        }
        index += 1;
    }
    values.retain(|value| value.kind() == ValueKind::LLVMFunctionValueKind);
    values.into_iter().take(MAX_INSTANCE_COUNT).map(|value| Function(value.0)).collect()
}

/// Makes `call` call the instance for the value of `comparator`, or the library if there is none.
fn redirect_call(
    call: Call,
    comparator: Value,
    specializations: impl Iterator<Item = Specialization>,
) {
    let builder = Builder::before(call.0);
    let callee = specializations.fold(call.called_value(), |otherwise, specialization| {
        let known = specialization.comparator.value();
        let is_known = builder.build_compare(IntPredicate::LLVMIntEQ, comparator, known);
        builder.build_select(is_known, specialization.instantiate().value(), otherwise)
    });
    call.0.set_operand(call.0.operand_count() - 1, callee);
}
