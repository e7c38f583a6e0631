//! `ctype`: replaces calls of `<ctype.h>` functions by lookups in glibc's locale tables.
//!
//! In C, glibc's macros do this. libstdc++ disables them, so C++ makes a call for each character,
//! as does C that calls `(isalpha)(c)` or declares the functions itself.
//!
//! The inline code does what the library's function does, and gives the same value: it loads the
//! thread's current table, and indexes it. So it follows `setlocale` and `uselocale`. Only the
//! address of the thread's table pointer is computed outside the enclosing loops. The call remains
//! for a function that is not glibc's, and for a case conversion of a value outside the table.
//!
//! The macros call the function that returns that address. LLVM leaves a conditional call of it in
//! its loop, since it does not know that the call is safe to speculate. Such a call is hoisted.

use super::fast_path::FastPath;
use super::glibc::{self, CType};
use crate::analysis::Analyses;
use crate::idioms::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::ir::IntPredicate::LLVMIntULT;
use crate::ir::{Builder, Call, Opcode, Value};

/// Unswitching moves the origin check out of a small loop, which then has no call.
pub const TRANSFORMATION: Transformation = Transformation {
    matcher: Matcher::Call(match_call),
    cleanup: "early-cse<memssa>,instcombine<no-verify-fixpoint>,correlated-propagation,simplifycfg,\
              loop-mssa(licm<no-allowspeculation>,simple-loop-unswitch<nontrivial>),simplifycfg",
};

/// Each function's bit in the table of classes, which is part of glibc's ABI.
const CLASS_MASKS: [(&str, u64); 12] = [
    ("isblank", 0x1),
    ("iscntrl", 0x2),
    ("ispunct", 0x4),
    ("isalnum", 0x8),
    ("isupper", 0x100),
    ("islower", 0x200),
    ("isalpha", 0x400),
    ("isdigit", 0x800),
    ("isxdigit", 0x1000),
    ("isspace", 0x2000),
    ("isprint", 0x4000),
    ("isgraph", 0x8000),
];
/// The tables have entries for the values from -128 to 255.
const NEGATIVE_ENTRY_COUNT: u64 = 128;
const ENTRY_COUNT: u64 = 384;

struct Lookup {
    call: Call,
    name: &'static str,
    /// The function that returns the address of the thread's table pointer.
    accessor: &'static str,
    /// `None` for a case conversion.
    class_mask: Option<u64>,
}

fn match_call(analyses: &Analyses, call: Call, _parameter: u32) -> MatchResult<'_> {
    let name = glibc::get_callee_name(call)?;
    let class_mask = CLASS_MASKS.iter().find(|entry| entry.0 == name).map(|entry| entry.1);
    let accessor = match name {
        "tolower" => "__ctype_tolower_loc",
        "toupper" => "__ctype_toupper_loc",
        _ if class_mask.is_some() => "__ctype_b_loc",
        "__ctype_b_loc" | "__ctype_tolower_loc" | "__ctype_toupper_loc" => {
            return match_accessor(analyses, call);
        }
        _ => return Err(Mismatch::Unrelated),
    };
    glibc::check_call(call, CType::Int, &[CType::Int])?;
    let declaration = analyses.function.module().find_function(accessor.as_bytes());
    declaration
        .is_none_or(|it| !it.is_defined() && glibc::has_prototype(it, CType::Pointer, &[]))
        .or_reject("the program defines glibc's locale tables itself")?;
    let lookup = Lookup { call, name, accessor, class_mask };
    Ok(Box::new(move || lookup.rewrite(find_invariant_position(analyses, call))))
}

fn match_accessor(analyses: &Analyses, call: Call) -> MatchResult<'_> {
    (call.0.is(Opcode::LLVMCall) && analyses.find_loop(call.0.block()).is_some()).or_unrelated()?;
    glibc::check_call(call, CType::Pointer, &[])?;
    Ok(Box::new(move || {
        let position = find_invariant_position(analyses, call);
        if position != call.0 {
            Builder::before(position).move_instruction(call.0);
        }
    }))
}

/// The end of the preheader of the outermost loop around `call`, or else `call`.
fn find_invariant_position(analyses: &Analyses, call: Call) -> Value {
    let loops = analyses.find_loop(call.0.block()).into_iter().flat_map(|it| it.enclosing_loops());
    loops.filter_map(|it| it.predecessor()).last().map_or(call.0, |block| block.terminator())
}

impl Lookup {
    fn rewrite(&self, invariant_position: Value) {
        let module = self.call.0.block().function().module();
        let invariants = Builder::before(invariant_position);
        // musl has the accessors too, so they can be called before the check.
        let accessor = module.declare_pure_function(self.accessor, module.pointer_type(), &[]);
        let table_address = invariants.build_call(accessor, &[]);
        let is_glibc = glibc::build_origin_check(&invariants, self.name);

        let character = self.call.0.operand(0);
        let path = FastPath::new(self.call);
        path.require(is_glibc);
        if self.class_mask.is_none() {
            let index = path.build_add(character, character.ty().constant(NEGATIVE_ENTRY_COUNT));
            path.require(path.compare_with(LLVMIntULT, index, ENTRY_COUNT));
        }
        let table = path.build_load(module.pointer_type(), table_address);
        let entry_type = path.integer_type(if self.class_mask.is_some() { 16 } else { 32 });
        let entry_address = path.build_element_address(entry_type, table, character);
        let entry = path.build_load(entry_type, entry_address);
        let value = self.class_mask.map_or(entry, |mask| {
            let class = path.build_and(entry, entry_type.constant(mask));
            path.build_unsigned_cast(class, character.ty())
        });
        path.finish(Some(value));
    }
}
