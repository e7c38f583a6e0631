//! Enumerates the paths through a loop that a vector loop could skip.

use std::collections::HashMap;

use crate::analysis::Loop;
use crate::ir::{Block, IntPredicate, Opcode, Value};
use crate::legality::float_exceptions::can_raise;

/// These bound the search in a large loop.
const MAX_VISIT_COUNT: usize = 128;
const MAX_PATH_LENGTH: usize = 34;
const MAX_BLOCK_SIZE: usize = 48;

pub type Edge = (Block, Block);

/// Paths from the header to the backedge that have equal effects, such as those for the operands
/// of `is_letter(c) || c == '_'`. A mix of their edges has the same effects too.
#[derive(Clone)]
pub struct FastPath {
    /// Each alternative's edges in order. The last one is the backedge.
    pub alternatives: Vec<Vec<Edge>>,
    /// The blocks of all alternatives, in topological order.
    pub blocks: Vec<Block>,
    /// The loads and stores in order, without lookups in constant tables.
    pub accesses: Vec<Value>,
    /// The incoming value of each phi. For a header phi, it is the value in the next iteration.
    pub phi_values: Vec<(Value, Value)>,
}

impl FastPath {
    /// The likelier paths come first.
    pub fn list_candidates(target: Loop) -> Vec<FastPath> {
        let mut search = PathSearch { target, edges: Vec::new(), paths: Vec::new(), visits: 0 };
        search.visit_block(target.header());
        if search.paths.is_empty() {
            return Vec::new();
        }
        let order: HashMap<Block, usize> = target.list_blocks().into_iter().zip(0..).collect();
        let is_forward = |(source, successor): &Edge| order[source] < order[successor];
        let mut candidates: Vec<FastPath> = Vec::new();
        for edges in search.paths.into_iter().filter(|it| it[..it.len() - 1].iter().all(is_forward))
        {
            let path = FastPath::new(edges);
            match candidates.iter_mut().find(|candidate| candidate.has_same_effects(&path)) {
                Some(candidate) => {
                    candidate.alternatives.extend(path.alternatives);
                    candidate.blocks.extend(path.blocks);
                    candidate.blocks.sort_by_key(|block| order[block]);
                    candidate.blocks.dedup();
                }
                None if path.accesses.iter().any(|access| access.is(Opcode::LLVMLoad)) => {
                    candidates.push(path);
                }
                None => {}
            }
        }
        candidates
    }

    fn new(edges: Vec<Edge>) -> FastPath {
        let blocks: Vec<_> = edges.iter().map(|edge| edge.0).collect();
        let accesses = (blocks.iter().flat_map(|block| block.instructions()))
            .filter(|&value| value.access_address().is_some() && !is_table_lookup(value))
            .collect();
        let resolve_phis = |&(source, successor): &Edge| {
            successor.phis().filter_map(move |phi| Some((phi, phi.find_incoming(source)?)))
        };
        let phi_values = edges.iter().flat_map(resolve_phis).collect();
        FastPath { alternatives: vec![edges], blocks, accesses, phi_values }
    }

    /// Whether every path along the edges of `alternatives` is one of them. The search omits paths
    /// once it reaches its limits.
    pub fn has_all_alternatives(&self) -> bool {
        let mut path_counts = vec![1_usize];
        for &block in &self.blocks[1..] {
            let sources = self.blocks.iter().zip(&path_counts);
            let incoming = sources.filter(|&(&source, _)| self.contains_edge((source, block)));
            path_counts.push(incoming.fold(0, |sum, (_, &count)| count.saturating_add(sum)));
        }
        path_counts.last() == Some(&self.alternatives.len())
    }

    fn has_same_effects(&self, other: &FastPath) -> bool {
        self.latch() == other.latch()
            && self.accesses == other.accesses
            && self.phi_values == other.phi_values
    }

    /// The first alternative alone. `None` if there is no other.
    pub fn drop_alternatives(&self) -> Option<FastPath> {
        (self.alternatives.len() > 1).then(|| FastPath::new(self.alternatives[0].clone()))
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    pub fn latch(&self) -> Block {
        self.blocks[self.blocks.len() - 1]
    }

    pub fn find_phi_value(&self, phi: Value) -> Option<Value> {
        self.phi_values.iter().find(|entry| entry.0 == phi).map(|entry| entry.1)
    }

    pub fn contains_edge(&self, edge: Edge) -> bool {
        self.alternatives.iter().any(|edges| edges.contains(&edge))
    }

    pub fn always_takes(&self, edge: Edge) -> bool {
        self.alternatives.iter().all(|edges| edges.contains(&edge))
    }

    pub fn always_runs(&self, block: Block) -> bool {
        self.alternatives.iter().all(|edges| edges.iter().any(|edge| edge.0 == block))
    }
}

/// Whether `load` reads a constant global at an index that the iteration has loaded.
fn is_table_lookup(load: Value) -> bool {
    let is_loaded = |index: Value| {
        let is_extension = index.is(Opcode::LLVMZExt) || index.is(Opcode::LLVMSExt);
        is_extension && index.operand(0).ty().element_bits() == 8
    };
    load.is(Opcode::LLVMLoad)
        && load.operand(0).decompose_address().is_some_and(|terms| {
            terms.base.is_constant_global() && terms.indexes.iter().any(|term| is_loaded(term.0))
        })
}

struct PathSearch<'a> {
    target: Loop<'a>,
    edges: Vec<Edge>,
    paths: Vec<Vec<Edge>>,
    visits: usize,
}

impl PathSearch<'_> {
    fn visit_block(&mut self, block: Block) {
        self.visits += 1;
        if self.visits > MAX_VISIT_COUNT
            || self.edges.len() >= MAX_PATH_LENGTH
            || self.target.analyses.find_loop(block) != Some(self.target)
            || self.edges.iter().any(|edge| edge.0 == block)
            || !is_skippable(block)
        {
            return;
        }
        for successor in list_successors_by_likelihood(block) {
            self.edges.push((block, successor));
            if successor == self.target.header() {
                self.paths.push(self.edges.clone());
            } else {
                self.visit_block(successor);
            }
            self.edges.pop();
        }
    }
}

/// Whether the block's only effects are simple loads and stores.
fn is_skippable(block: Block) -> bool {
    let is_supported = |value: Value| match value.opcode() {
        Some(Opcode::LLVMLoad | Opcode::LLVMStore) => value.is_simple_access(),
        Some(Opcode::LLVMBr | Opcode::LLVMSwitch | Opcode::LLVMPHI) => true,
        Some(Opcode::LLVMCall) => value.as_call().is_some_and(|call| {
            let is_marker = matches!(call.builtin_name(), Some(b"assume" | b"lifetime"));
            let is_pure = || !value.has_side_effects() && !value.effects().may_read;
            (is_marker && call.is_intrinsic()) || (is_pure() && !can_raise(value))
        }),
        Some(Opcode::LLVMAlloca) => false,
        _ => value != block.terminator() && !value.has_side_effects() && !can_raise(value),
    };
    (block.instructions().enumerate())
        .all(|(index, value)| index < MAX_BLOCK_SIZE && is_supported(value))
}

/// Without duplicates. The default of a `switch` and the failure of an equality come first.
fn list_successors_by_likelihood(block: Block) -> Vec<Block> {
    let mut successors = Vec::new();
    for successor in block.successors().take(257) {
        if !successors.contains(&successor) {
            successors.push(successor);
        }
    }
    let predicate = block.as_conditional_branch().and_then(|branch| branch.0.integer_predicate());
    if predicate == Some(IntPredicate::LLVMIntEQ) {
        successors.reverse();
    }
    successors
}
