//! The instructions of the outer loop that the lookahead runs for each lane.

use std::collections::{HashMap, HashSet};

use super::expression::{Expression, Scope};
use super::path::Path;
use crate::analysis::{Loop, Scev};
use crate::ir::{Opcode, Value};
use crate::legality::float_exceptions::can_raise;

/// How the lookahead computes an instruction.
pub enum Definition<'a> {
    /// A phi of the outer loop's header.
    State,
    Copy,
    /// A copy of an instruction that the original iteration may not run.
    SpeculativeCopy,
    /// A phi with one incoming value on the path.
    Alias(Value),
    /// The value with which a subloop exits.
    ExitValue(Expression<'a>),
}

pub struct Slice<'a> {
    outer: Loop<'a>,
    /// The instructions that can be computed without running any subloop.
    definitions: HashMap<Value, Definition<'a>>,
    required: HashSet<Value>,
    /// The required loads, in the order in which they became required.
    pub loads: Vec<Value>,
    /// The inner loop's backedge count, if the jammed loop needs it.
    pub backedge_count: Option<Expression<'a>>,
}

impl<'a> Slice<'a> {
    /// Assumes that every phi of the header is computable, and retracts until that is consistent.
    pub fn analyze(outer: Loop<'a>, path: &Path) -> Slice<'a> {
        let mut slice = Slice {
            outer,
            definitions: HashMap::new(),
            required: HashSet::new(),
            loads: Vec::new(),
            backedge_count: None,
        };
        let mut phis: Vec<_> = outer.header().phis().collect();
        loop {
            slice.definitions = phis.iter().map(|&phi| (phi, Definition::State)).collect();
            for &instruction in &path.instructions {
                let definition = slice.find_definition(instruction, path);
                slice.definitions.extend(definition.map(|it| (instruction, it)));
            }
            let phi_count = phis.len();
            phis.retain(|&phi| outer.get_next_value(phi).is_some_and(|it| slice.is_computable(it)));
            if phis.len() == phi_count {
                return slice;
            }
        }
    }

    fn find_definition(&self, instruction: Value, path: &Path) -> Option<Definition<'a>> {
        let (analyses, block) = (self.outer.analyses, instruction.block());
        let parent = analyses.find_loop(block)?;
        if parent != self.outer {
            instruction.users().find(|&user| !parent.defines(user))?;
            let exit_value = analyses.get_scev(instruction)?.evaluate_in(self.outer);
            return self
                .with_scope(|it| Expression::translate(exit_value, it, 0))
                .map(Definition::ExitValue);
        }
        if instruction.is_phi() {
            let mut incoming = instruction.incoming().filter(|&(_, it)| path.has_edge(it, block));
            let (value, _) = incoming.next().filter(|_| block != self.outer.header())?;
            let is_unique = incoming.all(|(other, _)| other == value);
            return (is_unique && self.is_computable(value)).then_some(Definition::Alias(value));
        }
        let is_computable = instruction != block.terminator()
            && (is_pure(instruction) || instruction.is(Opcode::LLVMLoad))
            && instruction.operands().all(|operand| self.is_computable(operand));
        if !is_computable || path.is_unconditional(block) {
            return is_computable.then_some(Definition::Copy);
        }
        let position = self.outer.predecessor()?.terminator();
        (!can_raise(instruction) && analyses.is_speculatable(instruction, position))
            .then_some(Definition::SpeculativeCopy)
    }

    pub fn is_computable(&self, value: Value) -> bool {
        !self.outer.defines(value) || self.definitions.contains_key(&value)
    }

    /// Calls `translate` with the scope of a lane.
    pub fn with_scope<T>(&self, translate: impl FnOnce(Scope<'a, '_>) -> T) -> T {
        // An expression may refer to a subloop's instruction in any iteration, not only the last.
        let is_available = |value: Value| {
            self.definitions.get(&value).is_some_and(|it| !matches!(it, Definition::ExitValue(_)))
        };
        translate(Scope { outer: self.outer, is_available: Some(&is_available) })
    }

    /// Adds `value` and its operands to the slice. Returns whether it is computable.
    pub fn require(&mut self, value: Value) -> bool {
        let mut pending = vec![value];
        while let Some(next) = pending.pop() {
            match self.definitions.get(&next).filter(|_| self.required.insert(next)) {
                None => {}
                Some(Definition::State) => pending.extend(self.outer.get_next_value(next)),
                Some(Definition::Alias(source)) => pending.push(*source),
                Some(Definition::ExitValue(expression)) => {
                    expression.visit_leaves(&mut |leaf| pending.extend(leaf.as_instruction()));
                }
                Some(Definition::Copy | Definition::SpeculativeCopy) => {
                    self.loads.extend(next.is(Opcode::LLVMLoad).then_some(next));
                    pending.extend(next.operands());
                }
            }
        }
        self.is_computable(value)
    }

    pub fn require_leaf(&mut self, leaf: &Expression) {
        if let Some(instruction) = leaf.as_instruction() {
            self.require(instruction);
        }
    }

    /// Sets `backedge_count`. Returns whether `count` is computable.
    pub fn require_count(&mut self, count: Scev<'a>) -> bool {
        let expression = self.with_scope(|scope| Expression::translate(count, scope, 0));
        expression.iter().for_each(|it| it.visit_leaves(&mut |leaf| self.require_leaf(leaf)));
        self.backedge_count = expression;
        self.backedge_count.is_some()
    }

    /// `None` unless the instruction is required.
    pub fn get_definition(&self, instruction: Value) -> Option<&Definition<'a>> {
        self.definitions.get(&instruction).filter(|_| self.required.contains(&instruction))
    }
}

/// Whether the instruction's result depends on its operands alone, and it has no other effect.
pub fn is_pure(instruction: Value) -> bool {
    !(instruction.has_side_effects()
        || instruction.effects().may_read
        || instruction.is(Opcode::LLVMAlloca)
        || instruction.is(Opcode::LLVMLandingPad)
        || instruction.as_call().is_some_and(|call| call.is_inline_assembly()))
}
