//! The additional state of a session that compiles one isolated function, to describe its code.

use abc_plan::{CandidateCode, CodeMetric, Features};

use super::Session;
use crate::analysis::PassContext;
use crate::code_summary::CodeSummarizer;
use crate::ir::{Function, Module};
use crate::legality::recursion::{Frame, Recursion};
use crate::machine::MachineFunction;
use crate::transforms::rewriter::RecipeTarget;

pub struct CandidateState {
    symbol: Vec<u8>,
    /// The isolated module lacks the call graph that this comes from.
    pub(super) recursion: Option<Recursion>,
    cpu_names: Vec<String>,
    summarizer: CodeSummarizer,
    code: Option<CandidateCode>,
}

impl CandidateState {
    pub fn new(symbol: &[u8], features: &Features, cpu_names: &[String]) -> CandidateState {
        CandidateState {
            symbol: symbol.to_vec(),
            recursion: Recursion::from_features(features),
            cpu_names: cpu_names.to_vec(),
            summarizer: CodeSummarizer::default(),
            code: None,
        }
    }

    pub(super) fn record_source_loops(&mut self, context: PassContext, module: Module) {
        if let Some(function) = module.find_function(&self.symbol) {
            self.summarizer.record_source_loops(context, function);
        }
    }

    /// Runs before the backend stage, which widens some vectors without adding work.
    pub(super) fn record_loop_versions(&mut self, context: PassContext, target: RecipeTarget) {
        if target.original.name() == self.symbol {
            self.summarizer.record_loop_versions(context, target.function);
        }
    }
}

impl Session {
    /// Called for each function after block placement.
    pub fn record_machine_code(
        &mut self,
        function: Function,
        machine_function: MachineFunction,
        frame: Frame,
        is_disabled: bool,
    ) {
        let Some(candidate) = self.candidate.as_mut().filter(|it| it.symbol == function.name())
        else {
            return;
        };
        let (hash, mut summaries) =
            candidate.summarizer.summarize(machine_function, &candidate.cpu_names);
        for summary in &mut summaries {
            summary[CodeMetric::FrameBytes] = frame.bytes.try_into().unwrap_or(u32::MAX);
        }
        let state = self.functions.iter().find(|state| state.original_name == candidate.symbol);
        let recipe = state.map(|state| state.report.recipe.clone()).unwrap_or_default();
        candidate.code = Some(CandidateCode { recipe, hash, is_disabled, summaries });
    }

    pub fn into_candidate_code(self) -> Option<CandidateCode> {
        self.candidate?.code
    }
}
