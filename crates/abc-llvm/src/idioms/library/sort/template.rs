//! Instantiates `qsort.ll` and `bsearch.ll`.
//!
//! A template has these parameters:
//!
//! | text | replacement |
//! |---|---|
//! | `$NAME` | the library function |
//! | `$CONTEXT` | `, ptr %context` for `qsort_r`, and otherwise nothing |
//! | `$ELEMENT_SIZE` | the size of an element |
//! | `$IS_INDIRECT` | whether pointers to the elements are sorted |
//! | `$ITEM_SIZE` | the size of what is sorted: an element, or a pointer |
//! | `$USES_BRANCHES` | whether a merge branches on each comparison |
//! | `@abc.comparator` | the comparator |
//! | `@abc.is_glibc` | [`glibc::build_origin_check`] |

use std::ffi::CString;

use super::super::{copy, glibc};
use crate::analysis::PassContext;
use crate::ffi::{self, llvm};
use crate::idioms::SUPPORT_ATTRIBUTE;
use crate::ir::{Builder, Call, Function, Module, Opcode};
use crate::legality::guards::{self, OptimizationGoal};
use crate::legality::{alignment, call_abi, float_exceptions, fp_exactness};

/// glibc sorts pointers to larger elements.
const MAX_DIRECT_BYTES: u64 = 32;
const INLINE_THRESHOLD: u32 = 1000;
/// The library functions that `qsort.ll` declares, other than the one that it replaces.
const DECLARED_FUNCTIONS: [&str; 4] = ["malloc", "free", "sysconf", "__errno_location"];
/// The attributes that an instance takes from its caller.
const ENUM_ATTRIBUTES: [&str; 4] =
    ["uwtable", "noredzone", "noimplicitfloat", "fn_ret_thunk_extern"];
const STRING_ATTRIBUTES: [&str; 5] =
    ["target-cpu", "target-features", "tune-cpu", "frame-pointer", "probe-stack"];

pub struct Specialization {
    pub context: PassContext,
    pub caller: Function,
    pub name: &'static str,
    pub comparator: Function,
    pub element_size: u64,
    pub has_context: bool,
    pub uses_branches: bool,
}

/// Linking a template would rename a static function that has the name of one that it declares.
pub fn can_link(module: Module) -> bool {
    let mut functions =
        DECLARED_FUNCTIONS.iter().filter_map(|it| module.find_function(it.as_bytes()));
    !functions.any(Function::is_internal)
}

impl Specialization {
    /// Adds an instance to the module. Returns its entry, which has the library function's prototype.
    pub fn instantiate(&self) -> Function {
        let functions = self.link_template();
        self.replace_placeholders();
        functions.iter().copied().for_each(inline_short_copies);
        self.inline_comparator(&functions);
        for &function in &functions {
            float_exceptions::protect_conditional_operations(self.context, function);
            self.context.run_pipeline(function, "function-simplification<O3>");
            float_exceptions::prepare_for_vectorizer(self.context, function, &Default::default());
            self.context.invalidate_analyses(function);
        }
        functions[0]
    }

    /// Returns the new functions, with the entry first.
    fn link_template(&self) -> Vec<Function> {
        let (template, names): (_, &[&str]) = match self.name {
            "bsearch" => (include_str!("bsearch.ll"), &["bsearch"]),
            _ => (
                include_str!("qsort.ll"),
                &["qsort", "sort_indirectly", "sort_range", "sort_pair", "merge"],
            ),
        };
        let is_indirect = self.element_size > MAX_DIRECT_BYTES;
        let text = template
            .replace("$NAME", self.name)
            .replace("$CONTEXT", if self.has_context { ", ptr %context" } else { "" })
            .replace("$ELEMENT_SIZE", &self.element_size.to_string())
            .replace("$IS_INDIRECT", &is_indirect.to_string())
            .replace("$ITEM_SIZE", &(if is_indirect { 8 } else { self.element_size }).to_string())
            .replace("$USES_BRANCHES", &self.uses_branches.to_string());
        self.caller.module().link_textual_ir(&CString::new(text).expect("IR text has no NUL"));
        names.iter().map(|name| self.adopt_function(name)).collect()
    }

    fn find_template_function(&self, name: &str) -> Function {
        let function = self.caller.module().find_function(format!("abc.{name}").as_bytes());
        function.expect("the template has this function")
    }

    /// Makes the template's function `name` a support function of the caller.
    fn adopt_function(&self, name: &str) -> Function {
        let function = self.find_template_function(name);
        function.set_name(&[self.caller.name(), b".abc_support.", name.as_bytes()].concat());
        function.set_internal(true);
        function.set_attribute(SUPPORT_ATTRIBUTE, "");
        ENUM_ATTRIBUTES.iter().for_each(|name| function.copy_attribute(name, self.caller));
        for name in STRING_ATTRIBUTES {
            self.caller.attribute(name).inspect(|value| function.set_attribute(name, value));
        }
        function
    }

    fn replace_placeholders(&self) {
        let comparator = self.find_template_function("comparator");
        comparator.value().replace_uses_with(self.comparator.value());
        comparator.erase();
        let check = self.find_template_function("is_glibc");
        for call in check.value().users().collect::<Vec<_>>() {
            call.replace_with(glibc::build_origin_check(&Builder::before(call), self.name));
        }
        check.erase();
    }

    fn inline_comparator(&self, functions: &[Function]) {
        if !self.may_inline_comparator() {
            return;
        }
        let calls: Vec<Call> = (functions.iter().flat_map(|function| function.calls()))
            .filter(|call| call.callee() == Some(self.comparator))
            .filter(|&call| self.context.is_below_inline_threshold(call, INLINE_THRESHOLD))
            .collect();
        // The copy gets the guards that a function gets before its recipe's actions.
        let guarded = self.comparator.copy_as(b"");
        fp_exactness::lower_multiply_adds(guarded);
        fp_exactness::pin_library_calls(guarded);
        alignment::lower_alignments(self.comparator, guarded);
        for call in calls {
            call.set_callee(guarded);
            if !llvm!(ffi::abc_inline_call(call.0.0)) {
                call.set_callee(self.comparator);
            }
        }
        guarded.erase();
    }

    /// A comparator with an `alloca` keeps its own frame, and its stack protector.
    fn may_inline_comparator(&self) -> bool {
        let Specialization { context, comparator, .. } = *self;
        comparator.is_defined()
            && guards::is_eligible(comparator, OptimizationGoal::Speed)
            && !comparator.instructions().any(|instruction| instruction.is(Opcode::LLVMAlloca))
            && guards::is_context_independent(context, comparator)
            && comparator.calls().all(call_abi::is_call_target_independent)
    }
}

/// Most merges are short.
fn inline_short_copies(function: Function) {
    let is_variable = |&call: &Call| copy::find_variable_length_function(call).is_some();
    let calls: Vec<_> = function.calls().filter(is_variable).collect();
    calls.into_iter().for_each(|call| copy::inline_short_lengths(call, 4));
}
