//! The pass-decision features: what LLVM's passes did to each function, and what they missed.

use std::collections::HashMap;

use abc_plan::Feature::{self, *};
use abc_plan::Features;

use crate::ir::{Function, Opcode};

#[derive(Clone, Copy)]
enum PassMetric {
    Changes,
    RemovedInstructions,
    RemovedAccesses,
    RemovedBlocks,
}

impl PassMetric {
    fn count(self, function: Function) -> usize {
        let is_access = |opcode| matches!(opcode, Some(Opcode::LLVMLoad | Opcode::LLVMStore));
        match self {
            PassMetric::Changes => 0,
            PassMetric::RemovedInstructions => function.instructions().count(),
            PassMetric::RemovedAccesses => function
                .instructions()
                .filter(|instruction| is_access(instruction.opcode()))
                .count(),
            PassMetric::RemovedBlocks => function.blocks().count(),
        }
    }
}

/// The metrics to record for `pass`. All but the first must be `Changes`, since only one count is
/// saved before a pass.
fn list_metrics(pass: &[u8]) -> &'static [(Feature, PassMetric)] {
    use PassMetric::*;
    match pass {
        b"SROAPass" => &[(SroaRemovedAccesses, RemovedAccesses)],
        b"InstCombinePass" => {
            &[(InstcombineRemovedInstructions, RemovedInstructions), (InstcombineChanges, Changes)]
        }
        b"EarlyCSEPass" => &[(EarlyCseRemovedInstructions, RemovedInstructions)],
        b"SimplifyCFGPass" => {
            &[(SimplifycfgRemovedBlocks, RemovedBlocks), (SimplifycfgChanges, Changes)]
        }
        b"GVNPass" => &[(GvnRemovedInstructions, RemovedInstructions)],
        b"JumpThreadingPass" => &[(JumpThreadingChanges, Changes)],
        b"CorrelatedValuePropagationPass" => &[(ValuePropagationChanges, Changes)],
        b"ReassociatePass" => &[(ReassociateChanges, Changes)],
        b"BDCEPass" => &[(BdceChanges, Changes)],
        b"DSEPass" => &[(DseChanges, Changes)],
        b"MemCpyOptPass" => &[(MemcpyoptChanges, Changes)],
        b"TailCallElimPass" => &[(TailCallElimChanges, Changes)],
        b"LoopRotatePass" => &[(LoopsRotated, Changes)],
        b"SimpleLoopUnswitchPass" => &[(LoopsUnswitched, Changes)],
        b"LoopIdiomRecognizePass" => &[(LoopIdiomChanges, Changes)],
        b"IndVarSimplifyPass" => &[(IndvarsChanges, Changes)],
        _ => &[],
    }
}

fn find_remark_feature(remark: &[u8]) -> Option<Feature> {
    Some(match remark {
        b"Inlined" => CallsInlined,
        b"TooCostly" => CallsTooCostly,
        b"Hoisted" => LicmHoisted,
        b"PromoteLoopAccessesToScalar" => LicmPromoted,
        b"LoadWithLoopInvariantAddressInvalidated" => LicmBlockedByAliasing,
        b"LoadWithLoopInvariantAddressCondExecuted" => LicmBlockedByCondition,
        b"LoadElim" => GvnRemovedLoads,
        b"LoadPRE" => GvnPreLoads,
        b"FullyUnrolled" => LoopsFullyUnrolled,
        b"Peeled" => LoopsPeeled,
        b"PartialUnrolled" => LoopsPartiallyUnrolled,
        b"Vectorized" => LoopsVectorized,
        b"MissedDetails" => LoopsNotVectorized,
        b"VectorizationNotBeneficial" => VectorizationNotBeneficial,
        b"CantReorderFPOps" => VectorizationBlockedByFloatOrder,
        b"StoresVectorized" | b"VectorizedList" | b"VectorizedHorizontalReduction" => SlpVectorized,
        b"NotBeneficial" => SlpNotBeneficial,
        _ => return None,
    })
}

/// The statistics of each function. They are keyed by name, since a pass that changes a function's
/// signature replaces the function.
#[derive(Default)]
pub struct PassStatistics {
    records: HashMap<Vec<u8>, Features>,
    /// The value of the running pass's first metric before that pass started.
    count_before: usize,
}

impl PassStatistics {
    pub fn before_pass(&mut self, pass: &[u8], function: Function) {
        if let Some((_, metric)) = list_metrics(pass).first() {
            self.count_before = metric.count(function);
        }
    }

    pub fn after_change(&mut self, pass: &[u8], function: Function) {
        for &(feature, metric) in list_metrics(pass) {
            let amount = match metric {
                PassMetric::Changes => 1,
                _ => self.count_before.saturating_sub(metric.count(function)),
            };
            self.get_record(function).add(feature, amount as u32);
        }
    }

    pub fn record_remark(&mut self, remark: &[u8], function: Function, callee: &[u8]) {
        let Some(feature) = find_remark_feature(remark) else { return };
        // The caller inherits the statistics of the code that is inlined into it.
        let inherited = self.records.get(callee).filter(|_| feature == CallsInlined).cloned();
        let record = self.get_record(function);
        record.add(feature, 1);
        inherited.iter().for_each(|inherited| record.add_all(inherited));
    }

    /// Returns the statistics of `function`, and resets them.
    pub fn take_features(&mut self, function: Function) -> Features {
        self.records.remove(function.name()).unwrap_or_default()
    }

    fn get_record(&mut self, function: Function) -> &mut Features {
        self.records.entry(function.name().to_vec()).or_default()
    }
}
