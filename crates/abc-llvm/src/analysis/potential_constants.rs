//! Overapproximates the values that unrolling, peeling or jump threading may make constant.

use std::collections::HashSet;

use super::FunctionAnalysis;
use crate::ir::{Opcode, Value};

/// LLVM never fully unrolls a nest with more iterations in total, even after vectorization.
const MAX_UNROLLED_TRIP_COUNT: u64 = 2400;

/// The instructions that may become constant on some path, and the objects that may hold constants.
#[derive(Default)]
pub struct PotentialConstants {
    values: HashSet<Value>,
    /// Each memory object that may hold a constant, with the loop whose loads may read that
    /// constant. `None` means that any load may read it.
    objects: HashSet<(Value, Option<usize>)>,
}

/// The innermost of the `enclosing` loops that cannot be fully unrolled. A value that it stores is
/// not forwarded to a load outside it, unless the object is promoted to registers.
fn find_innermost_rolled_loop(analysis: &FunctionAnalysis, enclosing: &[usize]) -> Option<usize> {
    let mut trip_count = 1;
    enclosing.iter().copied().find(|&index| {
        trip_count *= u64::from(analysis.loops[index].constant_trip_count);
        !(1..=MAX_UNROLLED_TRIP_COUNT).contains(&trip_count)
    })
}

impl PotentialConstants {
    pub fn compute(analysis: &FunctionAnalysis) -> PotentialConstants {
        let mut constants = PotentialConstants::default();
        loop {
            let previous_count = constants.values.len() + constants.objects.len();
            for (block, info) in &analysis.blocks {
                let enclosing: Vec<usize> = analysis.enclosing_loops(info.loop_index).collect();
                for instruction in block.instructions() {
                    if constants.may_fold(instruction, &enclosing) {
                        constants.values.insert(instruction);
                    }
                    if let Some(object) = constants
                        .find_constant_store_address(instruction, &enclosing)
                        .map(Value::underlying_object)
                    {
                        let is_local = object.opcode() == Some(Opcode::LLVMAlloca);
                        constants.objects.insert((
                            object,
                            find_innermost_rolled_loop(analysis, &enclosing).filter(|_| !is_local),
                        ));
                    }
                }
            }
            if constants.values.len() + constants.objects.len() == previous_count {
                return constants;
            }
        }
    }

    pub fn may_become_constant(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    pub fn may_be_constant(&self, value: Value) -> bool {
        value.is_constant() || self.values.contains(&value)
    }

    fn may_fold(&self, instruction: Value, enclosing: &[usize]) -> bool {
        let may_be_constant = |value| self.may_be_constant(value);
        let mut operands = instruction.operands();
        if let Some(call) = instruction.as_call() {
            let is_foldable = call.builtin_name().is_some() && !instruction.ty().is_pointer();
            return is_foldable
                && call.arguments().count() > 0
                && call.arguments().all(may_be_constant);
        }
        match instruction.opcode() {
            Some(Opcode::LLVMAlloca) => false,
            Some(Opcode::LLVMLoad) => {
                self.may_hold_constants(instruction.operand(0).underlying_object(), enclosing)
            }
            // An induction variable minus its start value can be constant.
            Some(Opcode::LLVMPHI) => instruction.ty().is_integer() || operands.any(may_be_constant),
            Some(Opcode::LLVMSelect) => operands.skip(1).any(may_be_constant),
            Some(
                Opcode::LLVMInsertElement | Opcode::LLVMInsertValue | Opcode::LLVMShuffleVector,
            ) => operands.any(may_be_constant),
            // One operand is enough for an integer: it may be a zero that absorbs the other.
            _ if instruction.ty().is_integer() => {
                operands.any(|value| self.values.contains(&value))
            }
            _ => operands.all(may_be_constant),
        }
    }

    fn may_hold_constants(&self, object: Value, enclosing: &[usize]) -> bool {
        let is_unknown = matches!(object.opcode(), Some(Opcode::LLVMPHI | Opcode::LLVMSelect));
        is_unknown
            || object.is_constant_global()
            || enclosing
                .iter()
                .copied()
                .map(Some)
                .chain([None])
                .any(|scope| self.objects.contains(&(object, scope)))
            || self.values.contains(&object)
    }

    fn find_constant_store_address(
        &self,
        instruction: Value,
        enclosing: &[usize],
    ) -> Option<Value> {
        if instruction.opcode() == Some(Opcode::LLVMStore) {
            return self.may_be_constant(instruction.operand(0)).then(|| instruction.operand(1));
        }
        let is_constant = match instruction.as_call()?.builtin_name()? {
            b"memset" => true,
            b"memcpy" | b"memmove" if instruction.operand_count() > 2 => {
                self.may_hold_constants(instruction.operand(1).underlying_object(), enclosing)
            }
            _ => false,
        };
        is_constant.then(|| instruction.operand(0))
    }
}
