//! Compiles an isolated function with one recipe, from the middle stage to machine code.
//!
//! It has a context, a pipeline and a session of its own, so it can run inside another compile.

use std::mem::ManuallyDrop;

use abc_plan::{CandidateCode, CodeMetric, Features};

use crate::ffi::{self, PipelineKind, llvm};
use crate::hooks::{self, AdvisorFactory};
use crate::ir::{Context, TargetMachine};
use crate::isolation::IsolatedFunction;
use crate::session::CandidateState;

thread_local! {
    // It caches its subtargets. Never dropped: LLVM may shut down before the thread ends.
    static MACHINE: ManuallyDrop<TargetMachine> = ManuallyDrop::new(TargetMachine::for_speed());
}

impl IsolatedFunction {
    /// `features` are the function's in its module. The advisor gives it the recipe, in
    /// [`abc_plan::env_vars::ReplayMode::Patch`].
    pub fn compile_candidate(
        &self,
        features: &Features,
        cpu_names: &[String],
        factory: AdvisorFactory,
    ) -> Option<CandidateCode> {
        let context = Context::new();
        let module = context.parse_module(&self.bitcode)?;
        let state = CandidateState::new(&self.symbol, features, cpu_names);
        let (object, code) = hooks::run_candidate_session(factory, state, || {
            MACHINE.with(|machine| {
                llvm!(ffi::abc_optimize_module(module.0, machine.0, PipelineKind::AfterMiddleO3));
                machine.emit_object(module)
            })
        });
        let (mut code, code_bytes) = (code?, context.read_symbol_size(&object?, &self.symbol)?);
        for summary in &mut code.summaries {
            summary[CodeMetric::CodeBytes] = code_bytes as u32;
        }
        Some(code)
    }
}
