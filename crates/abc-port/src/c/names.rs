//! Converts Fortran names and bound expressions to C.

use crate::program::{AddressBase, BoundExpr, BoundInput, Routine};

/// The keywords and predefined macros of C and C++ that are valid Fortran names.
const RESERVED_WORDS: &str = "alignas alignof and asm auto bool break case catch char class complex const \
    constexpr continue default delete do double else enum errno explicit export extern false float for \
    friend goto if inline int linux long mutable namespace new not nullptr operator or private protected \
    public register requires restrict return short signed sizeof static struct switch template this throw \
    true try typedef typeid typename typeof union unix unsigned using virtual void volatile while xor";

pub fn to_c_identifier(name: &str) -> String {
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let is_reserved = RESERVED_WORDS.split_whitespace().any(|reserved| reserved == name);
    if is_reserved { name + "_" } else { name }
}

/// Formats `bound` as a C expression, for use in a function that has the parameters of `routine`.
/// `format_parameter` maps a parameter's index to its name in that function.
pub fn format_c_bound(
    bound: &BoundExpr,
    routine: Option<&Routine>,
    format_parameter: &dyn Fn(usize) -> String,
) -> String {
    let is_scalar_integer =
        |index: usize| routine.is_some_and(|routine| routine.parameters[index].is_scalar_integer());
    bound.format("abc_bound_", &|input| match input {
        BoundInput::Parameter { index, .. } => format_parameter(*index),
        BoundInput::Load { base: AddressBase::Parameter(index), .. }
            if is_scalar_integer(*index) =>
        {
            format!("(int64_t)*{}", format_parameter(*index))
        }
        BoundInput::Load { base, offset, size } => {
            let base = match base {
                AddressBase::Parameter(index) => format_parameter(*index),
                AddressBase::Global(symbol) => format!("&{}", to_c_identifier(symbol)),
            };
            format!("(int64_t)*(int{}_t *)((char *){base} + {offset})", 8 * size)
        }
    })
}
