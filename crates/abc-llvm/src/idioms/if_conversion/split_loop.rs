//! Joins a loop that LoopSimplify has split into a nest.
//!
//! In `while (...) { if (c) { A; continue; } B; }`, each arm has its own backedge, so LLVM makes one
//! arm an inner loop, and `c` becomes its exit. This module peels the blocks from the outer header
//! to the inner one off the first iteration. Both backedges then lead to the inner header, through
//! one new latch, and the arms form an ordinary region. Neither step changes what is executed.

use super::region::{compute_cost, get_branch_condition};
use super::{Region, RegionLimits, convert_regions, is_unpredictable};
use crate::analysis::{Analyses, Loop};
use crate::ir::{Block, BlockCopies, Builder, Opcode, Value};

const MAX_BLOCK_COUNT: usize = 16;
const MAX_CHAIN_LENGTH: u32 = 6;

pub struct SplitLoop<'a> {
    outer: Loop<'a>,
    inner: Loop<'a>,
    /// The path from the outer header to the predecessor of the inner one.
    entry_path: Vec<Block>,
    limits: RegionLimits,
}

impl<'a> SplitLoop<'a> {
    pub fn find(outer: Loop<'a>, limits: RegionLimits) -> Option<SplitLoop<'a>> {
        (3..=MAX_BLOCK_COUNT).contains(&outer.block_count()).then_some(())?;
        let [inner] = outer.list_subloops().try_into().ok()?;
        let entry_path = find_entry_path(outer, inner)?;
        let selects_arm = |(exiting, exit): (Block, Block)| {
            outer.contains(exit)
                && get_branch_condition(exiting).is_some_and(|condition| {
                    is_unpredictable(exiting.terminator(), condition, inner)
                })
        };
        (inner.is_innermost() && inner.list_exit_edges().into_iter().any(selects_arm))
            .then_some(())?;
        inner.header().phis().any(|phi| is_resumed(phi, outer, inner)).then_some(())?;
        // The nest has phis and casts that disappear with it, so it gets a larger limit.
        let limits = RegionLimits { max_cost: 2 * limits.max_cost, ..limits };
        let mut arms = outer.list_blocks().into_iter().filter(|&block| block != inner.header());
        arms.try_fold(limits.max_cost, |budget, block| {
            Some(budget - compute_cost(outer.analyses, block, budget).ok()?)
        })?;
        outer.is_safe_to_clone().then_some(SplitLoop { outer, inner, entry_path, limits })
    }

    pub fn convert(self) {
        let (context, function) = (self.outer.analyses.context, self.outer.analyses.function);
        let header = self.inner.header();
        let inner_latch = self.inner.latch().expect("a canonical loop has one latch");
        self.peel_entry_path();
        merge_latches(header, [inner_latch, self.entry_path[self.entry_path.len() - 1]]);
        let analyses = Analyses::new(context, function);
        let joined = analyses.find_loop(header).expect("the header still has a backedge");
        // Canonicalization and peeling have added phis since the cost was checked.
        let limits = RegionLimits { max_cost: 2 * self.limits.max_cost, ..self.limits };
        convert_regions(joined, &Region::find_all(joined, limits).unwrap_or_default());
    }

    fn peel_entry_path(&self) {
        let (header, path) = (self.outer.header(), &self.entry_path);
        let preheader = self.outer.predecessor().expect("a canonical loop has a preheader");
        let latch = self.outer.latch().expect("a canonical loop has one latch");
        let originals: Vec<_> = path.iter().flat_map(|block| block.instructions()).collect();
        let copies = BlockCopies::new(path);
        copies.map_block(header).remove_incoming_block(copies.map_block(latch));
        header.remove_incoming_block(preheader);
        preheader.replace_successor(header, copies.map_block(header));
        for &block in path {
            let successors = block.successors().filter(|successor| !path.contains(successor));
            for phi in successors.flat_map(Block::phis) {
                let value = phi.find_incoming(block).expect("a phi has a value for each edge");
                phi.add_incoming(copies.map_value(value), copies.map_block(block));
            }
        }
        for original in originals.into_iter().filter(|value| value.count_uses(1) > 0) {
            let copy = copies.map_value(original);
            original.merge_definitions(&[(copy, copy.block())]);
        }
    }
}

fn find_entry_path(outer: Loop, inner: Loop) -> Option<Vec<Block>> {
    let (mut path, mut block) = (Vec::new(), outer.header());
    while block != inner.header() {
        (path.is_empty() || block.predecessors().count() == 1).then_some(())?;
        path.push(block);
        let successors: Vec<_> = block.successors().filter(|&next| outer.contains(next)).collect();
        [block] = successors.try_into().ok()?;
    }
    Some(path)
}

/// Whether each run of `inner` continues with the value of `phi` that the previous run left. In a
/// nest that the programmer wrote, the inner loop usually starts afresh.
fn is_resumed(phi: Value, outer: Loop, inner: Loop) -> bool {
    outer.header().phis().any(|outer_phi| {
        inner
            .get_initial_value(phi)
            .is_some_and(|start| is_derived(start, outer_phi, MAX_CHAIN_LENGTH))
            && outer
                .get_next_value(outer_phi)
                .is_some_and(|next| is_derived(next, phi, MAX_CHAIN_LENGTH))
    })
}

/// Whether the chain of first operands from `value` reaches `source`.
fn is_derived(value: Value, source: Value, max_length: u32) -> bool {
    value == source
        || (max_length > 0
            && value.opcode().is_some()
            && !value.is(Opcode::LLVMLoad)
            && !(value.is_phi() && value.operand_count() > 1)
            && value
                .operands()
                .next()
                .is_some_and(|first| is_derived(first, source, max_length - 1)))
}

fn merge_latches(header: Block, latches: [Block; 2]) {
    let merged = latches[0].insert_block_before();
    let builder = Builder::before(latches[0].terminator());
    builder.position_at_end(merged);
    for phi in header.phis() {
        let get_edge = |latch| (phi.find_incoming(latch).expect("a latch is a predecessor"), latch);
        phi.add_incoming(builder.build_phi(phi.ty(), &latches.map(get_edge)), merged);
    }
    builder.build_branch(header);
    for latch in latches {
        header.remove_incoming_block(latch);
        latch.replace_successor(header, merged);
    }
}
