//! Moves the blocks of a region into its head.

use std::collections::{HashMap, HashSet};
use std::iter::once;

use super::region::{Region, get_branch_condition, is_optimization_hint};
use super::scratch::{Access, ScratchSlots};
use crate::ir::{Block, Builder, IntPredicate, Opcode, Value};
use crate::legality::float_exceptions::{can_raise, mask_operations, require_quiet_comparison};

const MAX_CONDITION_DEPTH: u32 = 6;

/// Leaves the region's blocks empty and unreachable. `scratch` must exist if it has an access.
pub fn linearize_region(region: &Region, scratch: Option<ScratchSlots>) {
    let condition = get_branch_condition(region.head).expect("a region starts at a branch");
    require_quiet_condition(condition, MAX_CONDITION_DEPTH);
    let mut linearizer = Linearizer {
        region,
        scratch,
        builder: Builder::before(region.head.terminator()),
        zeroed_loads: HashSet::new(),
    };
    let mut moved = HashSet::new();
    for &block in &region.blocks {
        if moved.insert(block) {
            match linearizer.find_sibling(block) {
                Some((parent, arms)) => {
                    moved.extend(arms);
                    linearizer.move_siblings(parent, arms);
                }
                None => linearizer.move_block(block),
            }
        }
    }
    linearizer.replace_exits();
}

/// A branch compares floats quietly, but a select may use `cmpss` or `minss`, which signal.
fn require_quiet_condition(condition: Value, max_depth: u32) {
    require_quiet_comparison(condition);
    if max_depth > 0 && condition.opcode().is_some() && !condition.is_phi() {
        let operands = condition.operands().filter(|operand| operand.ty().is_boolean());
        operands.for_each(|operand| require_quiet_condition(operand, max_depth - 1));
    }
}

struct Linearizer<'a> {
    region: &'a Region,
    scratch: Option<ScratchSlots>,
    /// Inserts at the end of the head.
    builder: Builder,
    /// The loads of the current block that return 0 when it is skipped.
    zeroed_loads: HashSet<Value>,
}

impl Linearizer<'_> {
    /// The branch and its two successors, if those have no other predecessor and one is `block`.
    fn find_sibling(&self, block: Block) -> Option<(Block, [Block; 2])> {
        let parent = block.predecessors().next()?;
        let (_, arms) = parent.as_conditional_branch()?;
        let is_arm =
            |arm: &Block| self.region.blocks.contains(arm) && arm.predecessors().eq([parent]);
        arms.iter().all(is_arm).then_some((parent, arms))
    }

    fn move_block(&mut self, block: Block) {
        let instructions = self.resolve_phis(block);
        self.move_instructions(&instructions, self.build_predicate(block));
    }

    /// At most one of `arms` runs, so their instructions can be interleaved in any way.
    fn move_siblings(&mut self, parent: Block, arms: [Block; 2]) {
        let [true_predicate, false_predicate] = arms.map(|arm| self.build_predicate(arm));
        let instructions = arms.map(|arm| self.resolve_phis(arm));
        let [mut true_rest, mut false_rest] = [&instructions[0][..], &instructions[1][..]];
        while let Some([(true_index, first), (false_index, second)]) =
            self.find_mergeable_pair(true_rest, false_rest)
        {
            self.move_instructions(&true_rest[..true_index], true_predicate);
            self.move_instructions(&false_rest[..false_index], false_predicate);
            self.merge_accesses(parent, first, second);
            (true_rest, false_rest) =
                (&true_rest[true_index + 1..], &false_rest[false_index + 1..]);
        }
        self.move_instructions(true_rest, true_predicate);
        self.move_instructions(false_rest, false_predicate);
    }

    fn find_mergeable_pair(&self, left: &[Value], right: &[Value]) -> Option<[(usize, Access); 2]> {
        let list_accesses = |instructions: &[Value]| -> Vec<_> {
            let accesses = instructions.iter().map(|&it| self.region.as_predicated_access(it));
            accesses.enumerate().filter_map(|(index, access)| Some((index, access?))).collect()
        };
        let candidates = list_accesses(right);
        list_accesses(left).into_iter().find_map(|first| {
            let second = candidates.iter().find(|second| first.1.can_merge_with(second.1))?;
            Some([first, *second])
        })
    }

    /// `first` runs if the condition of `parent` is true, and `second` if it is false.
    fn merge_accesses(&self, parent: Block, first: Access, second: Access) {
        let (merged, condition) = (first.instruction, parent.terminator().condition());
        for (index, operand) in second.instruction.operands().enumerate() {
            merged.set_operand(index, self.build_select(condition, merged.operand(index), operand));
        }
        first.merge_alignment(second);
        second.instruction.replace_with(merged);
        self.move_access(first, self.build_predicate(parent));
    }

    /// Replaces the phis of `block`, and returns its other instructions except the terminator.
    fn resolve_phis(&self, block: Block) -> Vec<Value> {
        for phi in block.phis().collect::<Vec<_>>() {
            phi.replace_with(self.build_phi_value(phi));
        }
        block.instructions().filter(|&instruction| instruction != block.terminator()).collect()
    }

    fn move_instructions(&mut self, instructions: &[Value], predicate: Value) {
        // The mask must precede the operations. It is opaque so that LLVM cannot fold it away.
        let position = self.builder.build_freeze(predicate);
        let mut operations = Vec::new();
        self.zeroed_loads.clear();
        for &instruction in instructions {
            if is_optimization_hint(instruction) {
                instruction.erase();
            } else if let Some(access) = self.region.as_predicated_access(instruction) {
                self.move_access(access, predicate);
                self.zeroed_loads.insert(instruction);
            } else {
                operations
                    .extend((!self.is_harmless_comparison(instruction)).then_some(instruction));
                instruction.prepare_for_speculation();
                require_quiet_comparison(instruction);
                self.builder.move_instruction(instruction);
            }
        }
        if operations.iter().copied().any(can_raise) {
            let builder = Builder::before(position);
            let mask =
                builder.build_signed_cast(builder.build_not(predicate), builder.integer_type(64));
            mask_operations(&operations, builder.build_opaque_copy(mask, false));
        }
        position.erase();
    }

    /// A quiet comparison raises an exception only for a signaling NaN.
    fn is_harmless_comparison(&self, instruction: Value) -> bool {
        let is_harmless = |operand: Value| {
            operand.is_constant()
                || self.zeroed_loads.contains(&operand)
                || self.is_compared_by_head(operand)
        };
        instruction.is(Opcode::LLVMFCmp) && instruction.operands().all(is_harmless)
    }

    fn is_compared_by_head(&self, value: Value) -> bool {
        get_branch_condition(self.region.head).is_some_and(|condition| {
            condition.is(Opcode::LLVMFCmp) && condition.operands().any(|operand| operand == value)
        })
    }

    fn move_access(&self, access: Access, predicate: Value) {
        let instruction = access.instruction;
        let scratch = self.scratch.expect("a region with an access has scratch slots");
        for (index, slot) in scratch.assign_slots(access) {
            let address = self.build_select(predicate, instruction.operand(index), slot);
            instruction.set_operand(index, address);
        }
        access.drop_annotations();
        self.builder.move_instruction(instruction);
    }

    /// Ends the head with branches to the blocks that the region led to.
    fn replace_exits(self) {
        let head = self.region.head;
        let mut exits = self.list_exits();
        let phi_values: Vec<_> = (exits.iter().flat_map(|exit| exit.phis()))
            .map(|phi| (phi, self.build_phi_value(phi)))
            .collect();
        let last_exit = exits.pop().expect("a region has a join block");
        let predicates: Vec<_> = exits.iter().map(|&exit| self.build_predicate(exit)).collect();
        for successor in head.successors().filter(|block| !self.region.blocks.contains(block)) {
            successor.remove_incoming_block(head);
        }
        let builder = head.remove_terminator();
        let add_edge = |exit: Block| {
            for (phi, value) in phi_values.iter().filter(|(phi, _)| phi.block() == exit) {
                phi.add_incoming(*value, builder.block());
            }
        };
        for (exit, predicate) in exits.into_iter().zip(predicates) {
            let next = last_exit.insert_block_before();
            add_edge(exit);
            builder.build_conditional_branch(predicate, exit, next).set_unpredictable();
            builder.position_at_end(next);
        }
        add_edge(last_exit);
        builder.build_branch(last_exit);
    }

    fn list_exits(&self) -> Vec<Block> {
        let mut seen: HashSet<_> = self.region.blocks.iter().copied().collect();
        let blocks = once(&self.region.head).chain(&self.region.blocks);
        blocks.flat_map(|block| block.successors()).filter(|&block| seen.insert(block)).collect()
    }

    /// Whether control reaches `block` from the head.
    fn build_predicate(&self, block: Block) -> Value {
        let [no, yes] = [0, 1].map(|value| self.builder.integer_type(1).constant(value));
        if block == self.region.head { yes } else { self.build_gate(block, |_| yes, Some(no)) }
    }

    fn build_phi_value(&self, phi: Value) -> Value {
        let get_value = |from| phi.find_incoming(from).expect("a phi has a value for each edge");
        self.build_gate(phi.block(), get_value, None)
    }

    /// Builds selects that follow the branches from the head. They yield `get_value(from)` if the
    /// path enters `target` from `from`. Otherwise they yield `default`, or anything if it is `None`.
    fn build_gate(
        &self,
        target: Block,
        get_value: impl Fn(Block) -> Value,
        default: Option<Value>,
    ) -> Value {
        let head = self.region.head;
        let mut values: HashMap<Block, Option<Value>> = HashMap::new();
        for &block in once(&head).chain(&self.region.blocks).rev() {
            let get_arm = |successor| match successor == target {
                true => Some(get_value(block)),
                false => values.get(&successor).copied().unwrap_or(default),
            };
            let value = self.select_arm(block, get_arm);
            values.insert(block, value);
        }
        values[&head].expect("the head has a path to the target")
    }

    /// Selects `get_arm(successor)` for the successor that `block` takes. `None` is any value.
    fn select_arm(&self, block: Block, get_arm: impl Fn(Block) -> Option<Value>) -> Option<Value> {
        let select =
            |get_condition: &dyn Fn() -> Value, if_true, if_false| match (if_true, if_false) {
                (Some(first), Some(second)) if first != second => {
                    Some(self.build_select(get_condition(), first, second))
                }
                _ => if_true.or(if_false),
            };
        if let Some((condition, [if_true, if_false])) = block.as_conditional_branch() {
            return select(&|| condition, get_arm(if_true), get_arm(if_false));
        }
        let (terminator, default) = (block.terminator(), get_arm(block.successors().next()?));
        terminator.switch_cases().fold(default, |others, (constant, successor)| {
            let is_case = || {
                self.builder.build_compare(IntPredicate::LLVMIntEQ, terminator.operand(0), constant)
            };
            select(&is_case, get_arm(successor), others)
        })
    }

    fn build_select(&self, condition: Value, if_true: Value, if_false: Value) -> Value {
        if if_true == if_false {
            return if_true;
        }
        let select = self.builder.build_select(condition, if_true, if_false);
        if select.is(Opcode::LLVMSelect) {
            select.set_unpredictable();
        }
        select
    }
}
