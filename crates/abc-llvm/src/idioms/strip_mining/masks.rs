//! Describes the iterations that take an edge, change the state or increment a counter.

use std::collections::{HashMap, HashSet};

use super::float_order::{self, Relations};

use super::operands::{Operands, is_lane_type};
use crate::ir::{Block, IntPredicate, Opcode, Value};

const MAX_CASE_COUNT: u32 = 12;
/// Bounds the recursion through selects and phis, which can take exponential time.
const MAX_STEP_COUNT: u32 = 400;

/// A superset of the iterations that have some property, given that no earlier one was active.
#[derive(Clone, Copy)]
pub struct Mask {
    /// An index in [`Masks::nodes`].
    pub node: usize,
    /// Whether it has no other iterations.
    pub is_exact: bool,
}

pub const NEVER: Mask = Mask { node: 0, is_exact: true };
const ALWAYS: Mask = Mask { node: 1, is_exact: true };
const UNKNOWN: Mask = Mask { node: 1, is_exact: false };

#[derive(Clone, Copy)]
pub enum Node {
    Constant(bool),
    And(usize, usize),
    Or(usize, usize),
    /// The `i1` has this value.
    Equals(Value, bool),
    IntegerComparison(IntPredicate, Value, Value),
    /// `bound` is the same in all iterations.
    FloatComparison {
        relations: Relations,
        value: Value,
        bound: Value,
        is_state: bool,
    },
}

pub struct Masks<'a> {
    pub operands: Operands<'a>,
    pub nodes: Vec<Node>,
    /// Whether some mask orders a varying value and the state.
    pub compares_with_state: bool,
    /// The iterations that reach the end of each block and have had no side effect.
    block_masks: HashMap<Block, Mask>,
    step_count: u32,
}

impl<'a> Masks<'a> {
    pub fn new(operands: Operands<'a>) -> Masks<'a> {
        let nodes = vec![Node::Constant(false), Node::Constant(true)];
        Masks {
            operands,
            nodes,
            compares_with_state: false,
            block_masks: HashMap::new(),
            step_count: 0,
        }
    }

    /// The iterations that enter an active block or a subloop, or exit early. It must run first.
    pub fn find_effects(&mut self, is_active: impl Fn(Block) -> bool) -> Mask {
        let (target, counted_block) =
            (self.operands.shape.target, self.operands.shape.counted_block);

        let mut effects = NEVER;
        for block in target.list_blocks() {
            let mut mask = ALWAYS;
            if !target.is_unconditional(block) {
                mask = block.predecessors().fold(NEVER, |mask, from| {
                    let edge = self.find_edge(from, block);
                    self.unite(mask, edge)
                });
            }
            let terminator = block.terminator();
            if self.operands.shape.is_in_subloop(block)
                || is_active(block)
                || !(terminator.is(Opcode::LLVMBr) || terminator.is(Opcode::LLVMSwitch))
            {
                effects = self.unite(effects, mask);
                continue;
            }
            self.block_masks.insert(block, mask);
            for exit in block
                .successors()
                .filter(|&it| Some(block) != counted_block && !target.contains(it))
            {
                let edge = self.find_edge(block, exit);
                effects = self.unite(effects, edge);
            }
        }
        if has_irreducible_cycle(&self.operands) { UNKNOWN } else { effects }
    }

    /// The iterations that run `block`. `None` if those are all active.
    pub fn get_block_mask(&self, block: Block) -> Option<Mask> {
        self.block_masks.get(&block).copied()
    }

    /// The iterations in which `value` differs from the header phi `state`.
    pub fn find_changes(&mut self, value: Value, state: Value) -> Mask {
        if value == state {
            return NEVER;
        }
        if let Some(mask) = self.find_new_extrema(value, state) {
            return mask;
        }
        let Some(arms) = self.list_arms(value) else { return UNKNOWN };
        arms.into_iter().fold(NEVER, |changes, (arm, is_chosen)| {
            let arm_changes = self.find_changes(arm, state);
            let arm_changes = self.intersect(is_chosen, arm_changes);
            self.unite(changes, arm_changes)
        })
    }

    /// Expresses `value - counter` as a sum of constants, each in the iterations of an exact mask.
    pub fn find_increments(&mut self, value: Value, counter: Value) -> Option<Vec<(Mask, i64)>> {
        self.find_terms(value, Some(counter))
            .filter(|terms| terms.iter().all(|term| term.0.is_exact))
    }

    fn find_terms(&mut self, value: Value, base: Option<Value>) -> Option<Vec<(Mask, i64)>> {
        if Some(value) == base || (base.is_none() && value.as_integer() == Some(0)) {
            return Some(Vec::new());
        }
        if let (None, Some(amount)) = (base, value.as_integer()) {
            return Some(vec![(ALWAYS, amount)]);
        }
        self.take_step(value).then_some(())?;
        match value.opcode()? {
            Opcode::LLVMAdd => [(0, 1), (1, 0)].into_iter().find_map(|(first, second)| {
                let terms = self.find_terms(value.operand(first), base)?;
                Some([terms, self.find_terms(value.operand(second), None)?].concat())
            }),
            opcode @ (Opcode::LLVMZExt | Opcode::LLVMSExt) => {
                (base.is_none() && value.operand(0).ty().is_boolean()).then_some(())?;
                let amount = if opcode == Opcode::LLVMZExt { 1 } else { -1 };
                Some(vec![(self.find_condition(value.operand(0), true), amount)])
            }
            _ => {
                let mut terms = Vec::new();
                for (arm, is_chosen) in self.list_arms(value)? {
                    for (mask, amount) in self.find_terms(arm, base)? {
                        terms.push((self.intersect(is_chosen, mask), amount));
                    }
                }
                Some(terms)
            }
        }
    }

    /// The operands of a select or of a phi in the loop's body, and when each is chosen.
    fn list_arms(&mut self, value: Value) -> Option<Vec<(Value, Mask)>> {
        self.take_step(value).then_some(())?;
        if value.is(Opcode::LLVMSelect) {
            let arms = [(value.operand(1), true), (value.operand(2), false)];
            return Some(
                arms.map(|(arm, polarity)| (arm, self.find_condition(value.operand(0), polarity)))
                    .into(),
            );
        }
        (value.is_phi() && value.block() != self.operands.shape.target.header()).then_some(())?;
        // A phi lists a predecessor once for each of its edges, as for two cases of a `switch`.
        let mut visited = HashSet::new();
        let incoming = value.incoming().filter(|&(_, from)| visited.insert(from));
        let arms = incoming.map(|(arm, from)| (arm, self.find_edge(from, value.block())));
        Some(arms.filter(|(_, edge)| !edge.is_never()).collect())
    }

    /// Whether the search may look at the operands of `value`.
    fn take_step(&mut self, value: Value) -> bool {
        self.step_count += 1;
        let shape = &self.operands.shape;
        self.step_count < MAX_STEP_COUNT
            && shape.target.defines(value)
            && !shape.is_in_subloop(value.block())
    }

    /// Handles a `value` that calls a minimum or maximum intrinsic on `state`.
    fn find_new_extrema(&mut self, value: Value, state: Value) -> Option<Mask> {
        use IntPredicate::*;
        let call =
            value.as_call().filter(|call| call.is_intrinsic() && call.arguments().count() == 2)?;
        let index = call.arguments().position(|argument| argument == state)?;
        let key = value.operand(1 - index);
        let predicate = match call.builtin_name()? {
            b"smax" => LLVMIntSGT,
            b"smin" => LLVMIntSLT,
            b"umax" => LLVMIntUGT,
            b"umin" => LLVMIntULT,
            // Equal zeros can differ in their sign.
            b"maxnum" => return self.compare_floats(!float_order::LESS, key, state),
            b"minnum" => return self.compare_floats(!float_order::GREATER, key, state),
            _ => return None,
        };
        self.compares_with_state |= self.operands.classify(key)?.is_varying;
        is_lane_type(key.ty())
            .then(|| self.add_node(Node::IntegerComparison(predicate, key, state), true))
    }

    fn find_edge(&mut self, from: Block, to: Block) -> Mask {
        let Some(&mask) = self.block_masks.get(&from) else { return NEVER };
        let condition = match from.as_conditional_branch() {
            _ if Some(from) == self.operands.shape.counted_block => ALWAYS,
            Some((condition, [first, second])) if first != second => {
                self.find_condition(condition, to == first)
            }
            _ if from.terminator().is(Opcode::LLVMSwitch) => self.find_cases(from, to),
            _ => ALWAYS,
        };
        self.intersect(mask, condition)
    }

    fn find_cases(&mut self, from: Block, to: Block) -> Mask {
        let (switch, value) = (from.terminator(), from.terminator().operand(0));
        if switch.successor_count() > MAX_CASE_COUNT
            || !is_lane_type(value.ty())
            || self.operands.classify(value).is_none()
        {
            return UNKNOWN;
        }
        let is_default = from.successors().next() == Some(to);
        let cases = switch.switch_cases().filter(|&(_, block)| (block == to) != is_default);
        cases.fold(if is_default { ALWAYS } else { NEVER }, |mask, (constant, _)| {
            let predicate =
                if is_default { IntPredicate::LLVMIntNE } else { IntPredicate::LLVMIntEQ };
            let case = self.add_node(Node::IntegerComparison(predicate, value, constant), true);
            self.combine(is_default, mask, case)
        })
    }

    /// The iterations in which the `i1` value `condition` equals `polarity`.
    fn find_condition(&mut self, condition: Value, polarity: bool) -> Mask {
        if let Some(value) = condition.as_integer() {
            return if (value != 0) == polarity { ALWAYS } else { NEVER };
        }
        if self.take_step(condition)
            && let Some(mask) = self.split_condition(condition, polarity)
        {
            return mask;
        }
        if let Some(dependence) =
            self.operands.classify(condition).filter(|_| !condition.ty().is_vector())
        {
            let is_ordering = !matches!(
                condition.integer_predicate(),
                None | Some(IntPredicate::LLVMIntEQ | IntPredicate::LLVMIntNE)
            );
            self.compares_with_state |=
                is_ordering && dependence.is_varying && dependence.uses_state;
            return self.add_node(Node::Equals(condition, polarity), true);
        }
        if !condition.is(Opcode::LLVMFCmp) {
            return UNKNOWN;
        }
        let relations = Relations::new(condition.float_predicate());
        let relations = if polarity { relations } else { !relations };
        let [left, right] = [0, 1].map(|index| condition.operand(index));
        (self.compare_floats(relations, left, right))
            .or_else(|| self.compare_floats(relations.swap_operands(), right, left))
            .unwrap_or(UNKNOWN)
    }

    /// Handles the logical operations.
    fn split_condition(&mut self, condition: Value, polarity: bool) -> Option<Mask> {
        let (is_and, second) = match condition.opcode()? {
            _ if condition.ty().is_vector() => return None,
            Opcode::LLVMXor if condition.operand(1).is_all_ones() => {
                return Some(self.find_condition(condition.operand(0), !polarity));
            }
            Opcode::LLVMAnd => (true, 1),
            Opcode::LLVMOr => (false, 1),
            Opcode::LLVMSelect if condition.operand(2).as_integer() == Some(0) => (true, 1),
            Opcode::LLVMSelect if condition.operand(1).is_all_ones() => (false, 2),
            Opcode::LLVMSelect | Opcode::LLVMPHI => {
                let arms = self.list_arms(condition)?.into_iter();
                return Some(arms.fold(NEVER, |mask, (arm, is_chosen)| {
                    let arm = self.find_condition(arm, polarity);
                    let arm = self.intersect(is_chosen, arm);
                    self.unite(mask, arm)
                }));
            }
            _ => return None,
        };
        let [left, right] =
            [0, second].map(|index| self.find_condition(condition.operand(index), polarity));
        Some(self.combine(is_and == polarity, left, right))
    }

    fn compare_floats(&mut self, relations: Relations, value: Value, bound: Value) -> Option<Mask> {
        is_lane_type(value.ty()).then_some(())?;
        let is_state = self.operands.classify(bound).filter(|it| !it.is_varying)?.uses_state;
        self.compares_with_state |= self.operands.classify(value)?.is_varying && is_state;
        Some(self.add_node(Node::FloatComparison { relations, value, bound, is_state }, false))
    }

    pub fn unite(&mut self, left: Mask, right: Mask) -> Mask {
        self.combine(false, left, right)
    }

    fn intersect(&mut self, left: Mask, right: Mask) -> Mask {
        self.combine(true, left, right)
    }

    fn combine(&mut self, is_and: bool, left: Mask, right: Mask) -> Mask {
        let (identity, absorbing) = if is_and { (ALWAYS, NEVER) } else { (NEVER, ALWAYS) };
        let is_exact = left.is_exact && right.is_exact;
        match [left, right].into_iter().find(|mask| mask.node == absorbing.node) {
            Some(mask) => mask,
            None if left.node == identity.node => Mask { is_exact, ..right },
            None if right.node == identity.node => Mask { is_exact, ..left },
            None if is_and => self.add_node(Node::And(left.node, right.node), is_exact),
            None => self.add_node(Node::Or(left.node, right.node), is_exact),
        }
    }

    fn add_node(&mut self, node: Node, is_exact: bool) -> Mask {
        self.nodes.push(node);
        Mask { node: self.nodes.len() - 1, is_exact }
    }
}

impl Mask {
    pub fn is_never(self) -> bool {
        self.node == NEVER.node
    }

    pub fn is_always(self) -> bool {
        self.node == ALWAYS.node
    }
}

/// Whether an edge goes against reverse postorder, and is not the backedge of a natural loop.
pub fn has_irreducible_cycle(operands: &Operands) -> bool {
    let target = operands.shape.target;
    let blocks = target.list_blocks();
    blocks.iter().enumerate().any(|(index, &block)| {
        block
            .successors()
            .any(|to| blocks[..=index].contains(&to) && !target.analyses.dominates(to, block))
    })
}
