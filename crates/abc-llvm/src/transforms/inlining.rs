//! The `inline=` actions: inline the calls that LLVM's inliner rejected, with a higher threshold.

use std::collections::HashSet;

use abc_plan::{CallSiteFilter, SiteId};

use crate::analysis::{PassContext, Site};
use crate::ir::{Call, Function, Opcode, Value};
use crate::legality::fp_exactness;

/// The limit on the instructions that one action adds to a function.
const MAX_ADDED_INSTRUCTIONS: u32 = 2500;
/// The minimum frequency of an inlined call site, in executions per call of the caller.
const MIN_CALL_FREQUENCY: f64 = 0.02;
/// The same minimum for `CallSiteFilter::Likely`.
const MIN_LIKELY_CALL_FREQUENCY: f64 = 0.4;
/// The second round inlines the calls that the first one exposed.
const ROUND_COUNT: usize = 2;

pub struct Inliner<'a> {
    pub context: PassContext,
    /// The functions that the guards allow to be inlined.
    pub inlinable_callees: &'a HashSet<Function>,
    pub threshold: u32,
    pub call_sites: CallSiteFilter,
    /// If set, only this call is inlined, however rarely it runs.
    pub site: Option<SiteId>,
    /// Excludes the callees with an `alloca`, which would grow the caller's frame.
    pub must_keep_frame: bool,
}

impl Inliner<'_> {
    /// Inlines into `caller`, which is `original` or its clone. Returns whether it changed.
    pub fn inline_calls(&self, caller: Function, original: Function) -> bool {
        let mut remaining_budget = MAX_ADDED_INSTRUCTIONS;
        for _ in 0..ROUND_COUNT {
            let previous_budget = remaining_budget;
            for (call, callee) in self.find_candidates(caller) {
                let size = callee.count_instructions();
                if callee != original && size <= remaining_budget && self.inline_call(call, callee)
                {
                    remaining_budget -= size;
                }
            }
            self.context.invalidate_analyses(caller);
            if remaining_budget == previous_budget {
                break;
            }
        }
        remaining_budget < MAX_ADDED_INSTRUCTIONS
    }

    /// Returns the calls and their callees, most frequent first.
    fn find_candidates(&self, caller: Function) -> Vec<(Call, Function)> {
        let mut blocks = self.context.analyze_function(caller).blocks;
        blocks.retain(|(_, info)| match self.call_sites {
            _ if self.site.is_some() => true,
            CallSiteFilter::All => info.frequency >= MIN_CALL_FREQUENCY,
            CallSiteFilter::InLoops => info.frequency >= MIN_CALL_FREQUENCY && info.loop_index >= 0,
            CallSiteFilter::Likely => info.frequency >= MIN_LIKELY_CALL_FREQUENCY,
        });
        blocks.sort_by(|(_, left), (_, right)| right.frequency.total_cmp(&left.frequency));
        let calls =
            blocks.iter().flat_map(|(block, _)| block.instructions()).filter_map(Value::as_call);
        calls
            .filter(|&call| self.site.is_none_or(|id| Site::Call(call).get_id() == Some(id)))
            .filter_map(|call| Some((call, *self.inlinable_callees.get(&call.callee()?)?)))
            .collect()
    }

    fn inline_call(&self, call: Call, callee: Function) -> bool {
        let has_allocas = || {
            callee
                .instructions()
                .any(|instruction| instruction.opcode() == Some(Opcode::LLVMAlloca))
        };
        if (self.must_keep_frame && has_allocas())
            || !self.context.is_below_inline_threshold(call, self.threshold)
        {
            return false;
        }
        fp_exactness::inline_exactly(call, callee)
    }
}
