//! The features that describe a function's IR at the middle stage.

use std::collections::{HashMap, HashSet};

use abc_plan::Feature::{self, *};
use abc_plan::{Features, SiteReport};

use super::{instruction_mix, site_features};
use crate::analysis::{Analyses, FunctionAnalysis, PassContext, find_loop_nests};
use crate::ffi::{BlockInfo, LoopSummary};
use crate::ir::{Call, Function, Module, Opcode, Value};
use crate::legality::guards::{self, OptimizationGoal};

pub struct ModuleFeatures {
    /// The functions that may have recipes, in the module's order.
    pub functions: Vec<(Function, Features)>,
    pub sites: HashMap<Function, Vec<SiteReport>>,
    /// The functions that a recipe may inline.
    pub inlinable: HashSet<Function>,
}

/// A function for which `is_selected` is false gets only the guard features.
pub fn extract_static_features(
    context: PassContext,
    module: Module,
    goal: OptimizationGoal,
    is_selected: impl Fn(Function) -> bool,
    needs_transform_matches: impl Fn(Function) -> bool,
) -> ModuleFeatures {
    let eligible = module.definitions().filter(|&function| guards::is_eligible(function, goal));
    let mut functions: Vec<_> = eligible
        .map(|function| (function, guards::compute_guard_features(context, function)))
        .collect();
    let inlinable =
        functions.iter().filter(|(function, features)| guards::is_inlinable(*function, features));
    let mut call_graph = CallGraphInfo {
        callee_sizes: inlinable
            .map(|&(function, _)| (function, function.count_instructions()))
            .collect(),
        call_site_counts: HashMap::new(),
        calls: Vec::new(),
    };
    let mut sites = HashMap::new();
    for (function, features) in functions.iter_mut().filter(|(function, _)| is_selected(*function))
    {
        let mut accumulator = FeatureAccumulator {
            function: *function,
            features,
            weights: [0.0; _],
            total_weight: 0.0,
        };
        let analyses = Analyses::new(context, *function);
        accumulator.count_function(analyses.summary(), &mut call_graph);
        let is_inlinable = |callee| call_graph.callee_sizes.contains_key(&callee);
        sites.insert(
            *function,
            site_features::describe_sites(
                &analyses,
                features,
                &is_inlinable,
                needs_transform_matches(*function),
            ),
        );
    }
    let call_counts =
        call_graph.estimate_call_counts(functions.iter().map(|&(function, _)| function));
    for (function, features) in &mut functions {
        features[CallFrequency] = (100.0 * call_counts[function]) as u32;
        [features[CallSiteCount], features[LoopCallSiteCount]] =
            call_graph.call_site_counts.remove(function).unwrap_or_default();
    }
    ModuleFeatures { functions, sites, inlinable: call_graph.callee_sizes.into_keys().collect() }
}

struct CallGraphInfo {
    callee_sizes: HashMap<Function, u32>,
    /// For each function, the number of its call sites, and of those inside loops.
    call_site_counts: HashMap<Function, [u32; 2]>,
    /// Each call's caller, callee, and estimated executions per call of the caller.
    calls: Vec<(Function, Function, f64)>,
}

impl CallGraphInfo {
    /// Estimates how often each function runs if every entry point of the module is called once.
    fn estimate_call_counts(
        &self,
        functions: impl Iterator<Item = Function>,
    ) -> HashMap<Function, f64> {
        const MAX_CALL_DEPTH: usize = 5;
        let count_external_calls = |function: Function| {
            let site_count =
                self.call_site_counts.get(&function).map_or(0, |[site_count, _]| *site_count);
            let is_private = function.is_internal() || function.has_comdat();
            let escapes = !is_private
                || site_count == 0
                || function.value().count_uses(site_count as usize + 1) > site_count;
            (function, f64::from(escapes))
        };
        let roots: HashMap<_, _> = functions.map(count_external_calls).collect();
        (0..MAX_CALL_DEPTH).fold(roots.clone(), |previous_counts, _| {
            let mut counts = roots.clone();
            for (caller, callee, frequency) in
                self.calls.iter().filter(|(caller, callee, _)| caller != callee)
            {
                counts
                    .entry(*callee)
                    .and_modify(|count| *count += previous_counts[caller] * frequency);
            }
            counts
        })
    }
}

/// The blocks of one loop, without those of its subloops.
#[derive(Clone, Copy, Default)]
struct LoopBody {
    block_count: u32,
    instruction_count: u32,
    /// Estimated executed instructions per call of the function.
    weight: f64,
}

struct FeatureAccumulator<'a> {
    function: Function,
    features: &'a mut Features,
    /// Estimated executed instructions per call, for each `*Fraction` feature.
    weights: [f64; Feature::COUNT],
    total_weight: f64,
}

impl FeatureAccumulator<'_> {
    fn count_function(&mut self, analysis: &FunctionAnalysis, call_graph: &mut CallGraphInfo) {
        let bodies = self.count_blocks(analysis, call_graph);
        for (summary, body) in analysis.loops.iter().zip(&bodies) {
            self.count_loop(summary, body.weight);
        }
        self.count_nests(analysis, &bodies);
        self.describe_hottest_loop(analysis, &bodies);
        self.normalize_fractions();
        self.describe_attributes();
    }

    /// Returns the body of each loop.
    fn count_blocks(
        &mut self,
        analysis: &FunctionAnalysis,
        call_graph: &mut CallGraphInfo,
    ) -> Vec<LoopBody> {
        let mut bodies = vec![LoopBody::default(); analysis.loops.len()];
        for (block, info) in &analysis.blocks {
            let mut instruction_count = 0;
            for instruction in block.instructions() {
                instruction_count += 1;
                self.count_instruction(instruction, info, call_graph);
            }
            let weight = info.frequency * f64::from(instruction_count);
            self.count_block(info, instruction_count, weight);
            if let Ok(index) = usize::try_from(info.loop_index) {
                bodies[index].block_count += 1;
                bodies[index].instruction_count += instruction_count;
                bodies[index].weight += weight;
            }
        }
        bodies
    }

    fn count_nests(&mut self, analysis: &FunctionAnalysis, bodies: &[LoopBody]) {
        for nest in find_loop_nests(analysis) {
            self.features.add(NestCount, 1);
            for innermost in &nest.innermost_loops {
                for feature in innermost.list_fraction_features() {
                    self.add_weight(feature, bodies[innermost.index].weight);
                }
                self.features[MaxNestDepth] = self.features[MaxNestDepth].max(innermost.depth);
            }
            self.features[MaxNestInnermostLoopCount] =
                self.features[MaxNestInnermostLoopCount].max(nest.innermost_loops.len() as u32);
        }
    }

    fn describe_hottest_loop(&mut self, analysis: &FunctionAnalysis, bodies: &[LoopBody]) {
        let innermost =
            analysis.loops.iter().zip(bodies).filter(|(summary, _)| summary.is_innermost);
        let hottest =
            innermost.max_by(|(_, left), (_, right)| left.weight.total_cmp(&right.weight));
        if let Some((summary, body)) = hottest {
            self.features[HotLoopBlockCount] = body.block_count;
            self.features[HotLoopInstructionCount] = body.instruction_count;
            self.features[HotLoopTripCount] = summary.constant_trip_count;
        }
    }

    fn add_weight(&mut self, feature: Feature, weight: f64) {
        self.weights[feature as usize] += weight;
    }

    fn count_instruction(
        &mut self,
        instruction: Value,
        block: &BlockInfo,
        call_graph: &mut CallGraphInfo,
    ) {
        for class in instruction_mix::classify_instruction(instruction) {
            self.add_weight(class, block.frequency);
            self.features.add(BranchCount, matches!(class, BranchFraction | SwitchFraction).into());
            self.features.add(SelectCount, matches!(class, SelectFraction | MinMaxFraction).into());
        }
        if matches!(instruction.opcode(), Some(Opcode::LLVMSwitch | Opcode::LLVMIndirectBr)) {
            self.features[MaxSwitchSuccessorCount] =
                self.features[MaxSwitchSuccessorCount].max(instruction.successor_count());
        }
        if instruction.opcode() == Some(Opcode::LLVMAlloca) {
            self.features.add(AllocaCount, 1);
            self.features.add(AllocaUseCount, instruction.count_uses(usize::MAX));
        }
        if let Some(call) = instruction.as_call().filter(|call| !call.is_intrinsic()) {
            self.count_call(call, block, call_graph);
        }
    }

    fn count_call(&mut self, call: Call, block: &BlockInfo, call_graph: &mut CallGraphInfo) {
        let Some(callee) = call.callee() else {
            return self.add_weight(IndirectCallFraction, block.frequency);
        };
        call_graph.calls.push((self.function, callee, block.frequency));
        let in_loop = u32::from(block.loop_index >= 0);
        let [site_count, loop_site_count] = call_graph.call_site_counts.entry(callee).or_default();
        *site_count += 1;
        *loop_site_count += in_loop;
        self.features[IsRecursive] |= u32::from(callee == self.function);
        let Some(&size) = call_graph.callee_sizes.get(&callee) else {
            return self.add_weight(NonInlinableCallFraction, block.frequency);
        };
        self.add_weight(InlinableCallFraction, block.frequency);
        if self.features[InlinableCallCount] == 0 || size < self.features[MinCalleeSize] {
            self.features[MinCalleeSize] = size;
        }
        self.features.add(InlinableCallCount, 1);
        self.features.add(InlinableLoopCallCount, in_loop);
    }

    fn count_block(&mut self, info: &BlockInfo, instruction_count: u32, weight: f64) {
        self.total_weight += weight;
        self.features.add(BlockCount, 1);
        self.features.add(InstructionCount, instruction_count);
        for (feature, accesses) in [
            (UnitStrideAccessFraction, info.unit_stride_accesses),
            (StridedAccessFraction, info.other_stride_accesses),
            (InvariantAccessFraction, info.invariant_accesses),
            (IrregularAccessFraction, info.irregular_accesses),
        ] {
            self.add_weight(feature, info.frequency * f64::from(accesses));
        }
    }

    fn count_loop(&mut self, summary: &LoopSummary, weight: f64) {
        let is_vectorizable = summary.has_independent_accesses
            && !summary.has_recurrence
            && !summary.has_float_reduction;
        let is_dependent =
            summary.has_recurrence || (summary.is_countable && !summary.has_independent_accesses);
        self.features[MaxLoopDepth] = self.features[MaxLoopDepth].max(summary.depth);
        self.features.add(LoopCount, 1);
        self.features.add(CountedLoopCount, summary.is_countable.into());
        self.features.add(ConstantTripLoopCount, (summary.constant_trip_count > 0).into());
        self.features.add(MultiExitLoopCount, summary.has_multiple_exits.into());
        self.features.add(VectorizableLoopCount, is_vectorizable.into());
        for (feature, applies) in [
            (LoopFraction, true),
            (InnermostLoopFraction, summary.is_innermost),
            (CountedLoopFraction, summary.is_countable),
            (ConstantTripLoopFraction, summary.constant_trip_count > 0),
            (VectorizableLoopFraction, is_vectorizable),
            (AliasCheckedLoopFraction, summary.needs_alias_checks),
            (LoopCarriedDependenceFraction, summary.is_innermost && is_dependent),
            (IntegerReductionFraction, summary.is_innermost && summary.has_integer_reduction),
            (FloatReductionFraction, summary.is_innermost && summary.has_float_reduction),
        ] {
            self.add_weight(feature, if applies { weight } else { 0.0 });
        }
    }

    /// Converts the weights to thousandths of the total.
    fn normalize_fractions(&mut self) {
        for (&feature, weight) in Feature::ALL.iter().zip(self.weights) {
            self.features.add(feature, (1000.0 * weight / self.total_weight).round() as u32);
        }
        self.features[InstructionsPerCall] = self.total_weight as u32;
    }

    fn describe_attributes(&mut self) {
        self.features[ParameterCount] = self.function.parameters().count() as u32;
        self.features[HasAvx2] = self.function.has_target_feature("+avx2").into();
        self.features[HasAvx512] = self.function.has_target_feature("+avx512f").into();
        self.features[IsProfiled] = self.function.is_profiled().into();
        self.features[IsInternal] = self.function.is_internal().into();
        self.features[IsMergeable] = self.function.has_comdat().into();
    }
}
