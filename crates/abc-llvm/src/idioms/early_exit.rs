//! `early-exit`: inlines a callee's fast path, and keeps the call for its slow path.
//!
//! A null check, a cache hit or a capacity check returns after a few instructions, but the rest of
//! the function is too large to inline. So each call pays for the arguments, the prologue and the
//! caller's spills.
//!
//! The *fast path* is a small set of blocks without calls, from the callee's entry to a `ret`. A copy
//! of the callee is reduced to those blocks and inlined. Every edge that leaves them, including a
//! loop's backedge, goes to the original call.
//!
//! Legality: the call starts the callee again, so no store may precede an edge that leaves the fast
//! path. What is repeated then is plain loads and arithmetic, with the same operands. The fast path
//! has no operation that LLVM folds inexactly, so constant arguments change no result.

use std::collections::{HashMap, HashSet};

use super::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::analysis::Analyses;
use crate::ir::{AttributeOwner, Block, Builder, Call, Function, Opcode, Value};
use crate::legality::inlining::check_callee;

/// The limits on the instructions of one path, tried in turn until all paths fit together.
const MAX_PATH_SIZES: [usize; 3] = [48, 24, 12];
const MAX_FAST_PATH_SIZE: usize = 80;
/// Bounds the search for each path size.
const MAX_VISITED_BLOCK_COUNT: usize = 48;
/// The rewrite copies the whole callee.
const MAX_CALLEE_BLOCK_COUNT: usize = 1000;
/// In executions for each call of the caller.
const MIN_CALL_FREQUENCY: f64 = 0.02;
/// Marks a call that follows its inlined fast path.
const SLOW_CALL_TAG: &str = "abc.slow_call";
/// Marks the branch that becomes the edge to the call.
const SLOW_EDGE_TAG: &str = "abc.slow_edge";

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Call(match_call), cleanup: "function-simplification<O3>" };

fn match_call(analyses: &Analyses, call: Call, _parameter: u32) -> MatchResult<'_> {
    let callee = call.callee().filter(|callee| callee.is_defined()).or_unrelated()?;
    (analyses.get_frequency(call.0.block()) >= MIN_CALL_FREQUENCY).or_unrelated()?;
    let fast_path = find_fast_path(callee).or_unrelated()?;
    check_call(call, callee)?;
    Ok(Box::new(move || inline_fast_path(call, callee, &fast_path)))
}

/// Transforms each of `calls` that allows it. They all call `callee`.
pub fn inline_early_exits(calls: &[Call], callee: Function) {
    let Some(fast_path) = find_fast_path(callee) else { return };
    let allowed = calls.iter().filter(|&&call| check_call(call, callee).is_ok());
    allowed.for_each(|&call| inline_fast_path(call, callee, &fast_path));
}

fn check_call(call: Call, callee: Function) -> Result<(), Mismatch> {
    call.0.get_integer_metadata(SLOW_CALL_TAG).is_none().or_unrelated()?;
    check_callee(call, callee).map_err(Mismatch::Rejected)?;
    (callee.blocks().nth(MAX_CALLEE_BLOCK_COUNT).is_none()).or_reject("the callee is too large")?;
    let is_by_value = |index| AttributeOwner::Function(callee).get(index, "byval").is_some();
    (!(1..=callee.parameters().count() as u32).any(is_by_value))
        .or_reject("the callee takes a structure by value")?;
    (!is_in_tail_position(call)).or_reject("a tail call must stay one, to use no stack")
}

fn is_in_tail_position(call: Call) -> bool {
    let returns = |block: Block| block.first_non_phi().is(Opcode::LLVMRet);
    let block = call.0.block();
    let next = block.instructions().skip_while(|&value| value != call.0).nth(1);
    call.is_marked_tail()
        && next.is_some_and(|next| {
            next.is(Opcode::LLVMRet)
                || (next.is(Opcode::LLVMBr) && next.successor_count() == 1)
                    && block.successors().all(returns)
        })
}

/// The edges of the fast path.
type FastPath = HashSet<(Block, Block)>;

/// `None` if no fast path reaches a `ret`, or if it is the whole function.
fn find_fast_path(callee: Function) -> Option<FastPath> {
    MAX_PATH_SIZES.into_iter().find_map(|max_path_size| {
        let mut search = PathSearch::default();
        let outcome = search.visit(callee.entry_block(), max_path_size);
        (outcome == Outcome::MayReturn && search.size <= MAX_FAST_PATH_SIZE).then_some(search.edges)
    })
}

/// Where the fast path can lead from a block.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    /// The block is not on the fast path.
    Slow,
    MayReturn,
    AlwaysReturns,
}

#[derive(Default)]
struct PathSearch {
    outcomes: HashMap<Block, Outcome>,
    edges: FastPath,
    size: usize,
}

impl PathSearch {
    fn visit(&mut self, block: Block, budget: usize) -> Outcome {
        if let Some(&outcome) = self.outcomes.get(&block) {
            return outcome;
        }
        let Some(size) = measure_block(block, budget) else { return Outcome::Slow };
        if self.outcomes.len() == MAX_VISITED_BLOCK_COUNT {
            return Outcome::Slow;
        }
        // A backedge finds this value.
        self.outcomes.insert(block, Outcome::Slow);
        let successors: Vec<_> =
            block.successors().map(|next| (next, self.visit(next, budget - size))).collect();
        let has_store = block.instructions().any(|value| value.is(Opcode::LLVMStore));
        let outcome = if successors.iter().all(|it| it.1 == Outcome::AlwaysReturns) {
            Outcome::AlwaysReturns
        } else if has_store || successors.iter().all(|it| it.1 == Outcome::Slow) {
            return Outcome::Slow;
        } else {
            Outcome::MayReturn
        };
        let fast_successors = successors.into_iter().filter(|it| it.1 != Outcome::Slow);
        self.edges.extend(fast_successors.map(|(next, _)| (block, next)));
        self.size += size;
        self.outcomes.insert(block, outcome);
        outcome
    }
}

/// The size of `block`, if it is at most `budget` and the fast path may have all its instructions.
fn measure_block(block: Block, budget: usize) -> Option<usize> {
    let mut size = 0;
    for value in block.instructions() {
        size += get_instruction_size(value)?;
        (size <= budget).then_some(())?;
    }
    Some(size)
}

fn get_instruction_size(value: Value) -> Option<usize> {
    use Opcode::*;
    let is_local = |address: Value| address.underlying_object().is(LLVMAlloca);
    match value.opcode()? {
        LLVMPHI | LLVMGetElementPtr | LLVMRet => Some(0),
        LLVMAlloca => {
            let is_in_entry = value.block() == value.block().function().entry_block();
            (is_in_entry && value.operand(0).is_constant()).then_some(0)
        }
        LLVMLoad | LLVMStore => {
            (value.is_simple_access() && !is_local(value.access_address()?)).then_some(1)
        }
        LLVMBr | LLVMSwitch => Some(value.successor_count() as usize - 1),
        LLVMCall => match value.as_call().filter(|call| call.is_intrinsic())?.builtin_name()? {
            b"lifetime" | b"assume" => Some(0),
            b"experimental" if value.is_optimizer_hint() => Some(0),
            b"smin" | b"smax" | b"umin" | b"umax" | b"abs" | b"fabs" | b"ctlz" | b"cttz"
            | b"ctpop" | b"bswap" | b"fshl" | b"fshr" | b"threadlocal" => Some(1),
            _ => None,
        },
        // A Fortran program may trap on a division that LLVM would speculate.
        LLVMFDiv | LLVMFRem | LLVMUnreachable | LLVMLandingPad => None,
        _ => (!value.has_side_effects() && value != value.block().terminator()).then_some(1),
    }
}

fn inline_fast_path(call: Call, callee: Function, fast_path: &FastPath) {
    let head = call.0.block();
    let slow_block = call.0.split_block();
    let join = call.split_after();
    let stub = create_stub(callee, fast_path);
    let builder = Builder::before(call.0);
    head.terminator().erase();
    builder.position_at_end(head);
    let fast_call = builder.build_call(stub, &call.arguments().collect::<Vec<_>>());
    builder.build_branch(join);
    if call.0.count_uses(1) > 0 {
        let result = Builder::at_start(join).build_phi(call.0.ty(), &[]);
        call.0.replace_uses_with(result);
        result.add_incoming(call.0, slow_block);
        result.add_incoming(fast_call, head);
    }
    assert!(Call(fast_call).inline(), "LLVM cannot inline a function without calls");
    stub.erase();
    call.0.set_integer_metadata(SLOW_CALL_TAG, 1);
    // The edge does not exist if constant arguments select the fast path.
    let mut blocks = head.function().blocks();
    if let Some(exit) =
        blocks.find(|it| it.terminator().take_integer_metadata(SLOW_EDGE_TAG).is_some())
    {
        exit.replace_successor(exit, slow_block);
    }
}

/// A copy of `callee` in which each edge that leaves the fast path goes to an infinite loop.
fn create_stub(callee: Function, fast_path: &FastPath) -> Function {
    let stub = callee.copy_as(b"");
    let pairs: Vec<(Block, Block)> = callee.blocks().zip(stub.blocks()).collect();
    // The entry block ends in a branch, so there is a second one.
    let exit = pairs[1].1.insert_block_before();
    let builder = Builder::before(pairs[0].1.terminator());
    builder.position_at_end(exit);
    builder.build_branch(exit).set_integer_metadata(SLOW_EDGE_TAG, 1);
    let sources: HashSet<Block> = fast_path.iter().map(|edge| edge.0).collect();
    for (original, copy) in pairs.into_iter().filter(|pair| sources.contains(&pair.0)) {
        let successors: Vec<_> = original.successors().zip(copy.successors()).collect();
        for (_, slow) in successors.into_iter().filter(|it| !fast_path.contains(&(original, it.0)))
        {
            slow.remove_incoming_block(copy);
            copy.replace_successor(slow, exit);
        }
    }
    stub.remove_unreachable_blocks();
    stub.remove_personality();
    stub
}
