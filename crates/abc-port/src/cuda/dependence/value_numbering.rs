//! Value numbering of the inlined routine, and how each value varies between items.

use std::collections::{HashMap, HashSet};

use crate::cuda::accesses::AccessAnalysis;
use crate::cuda::inline::SUBSCRIPT_MARKER;
use crate::cuda::partition::TransferRegion;
use crate::ir::{Instruction, get_operand_type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variance {
    /// Equal for all items.
    Uniform,
    /// An injective function of the item's index, so different for any two items.
    Injective,
    Unknown,
}

#[derive(Clone, Copy)]
struct ValueInfo {
    /// Values with the same number are equal within one item.
    number: usize,
    variance: Variance,
}

pub struct ValueNumbering<'v, 'm, 'a> {
    pub memory: &'v AccessAnalysis<'m, 'a>,
    values: HashMap<&'a str, ValueInfo>,
    use_counts: HashMap<&'a str, usize>,
    /// The value number of each expression, by its canonical text.
    expression_numbers: HashMap<String, usize>,
}

impl<'v, 'm, 'a> ValueNumbering<'v, 'm, 'a> {
    pub fn new(memory: &'v AccessAnalysis<'m, 'a>, regions: &[TransferRegion]) -> Self {
        let is_read_only = |region: &&TransferRegion| {
            !region.is_per_item
                && region.access_indices.iter().all(|&index| !memory.accesses[index].is_write)
        };
        let invariant_loads: HashSet<_> = (regions.iter().filter(is_read_only))
            .flat_map(|region| &region.access_indices)
            .map(|&index| memory.accesses[index].instruction.result)
            .collect();
        let mut numbering = ValueNumbering {
            memory,
            values: HashMap::new(),
            use_counts: HashMap::new(),
            expression_numbers: HashMap::new(),
        };
        for instruction in
            memory.function.instructions().filter(|instruction| !instruction.is_debug_record())
        {
            let reads_mutable_memory = instruction.opcode == "load"
                && !invariant_loads.contains(instruction.result)
                && !numbering.loads_item(instruction);
            numbering.visit_instruction(instruction, reads_mutable_memory);
        }
        numbering
    }

    pub fn get_number(&self, value: &str) -> usize {
        self.values[value].number
    }

    pub fn get_variance(&self, value: &str) -> Variance {
        self.values[value].variance
    }

    pub fn count_uses(&self, value: &str) -> usize {
        self.use_counts.get(value).copied().unwrap_or(0)
    }

    /// Returns the instruction that defines `value`, if it has one of `opcodes`.
    pub fn find_definition(&self, value: &str, opcodes: &[&str]) -> Option<&'m Instruction<'a>> {
        self.memory
            .definitions
            .get(value)
            .copied()
            .filter(|definition| opcodes.contains(&definition.opcode))
    }

    fn loads_item(&self, instruction: &Instruction) -> bool {
        instruction.opcode == "load" && self.memory.item_value == Some(instruction.operand_value(1))
    }

    fn number_expression(&mut self, expression: String) -> usize {
        let next_number = self.expression_numbers.len();
        *self.expression_numbers.entry(expression).or_insert(next_number)
    }

    /// Counts a use of `value`, which may be a constant, a parameter or not yet visited.
    fn visit_operand(&mut self, value: &'a str) -> ValueInfo {
        *self.use_counts.entry(value).or_default() += 1;
        if let Some(&info) = self.values.get(value) {
            return info;
        }
        let variance = if self.memory.definitions.contains_key(value) {
            Variance::Unknown
        } else if self.memory.item_value == Some(value) {
            Variance::Injective
        } else {
            Variance::Uniform
        };
        let info = ValueInfo { number: self.number_expression(value.to_owned()), variance };
        self.values.insert(value, info);
        info
    }

    fn visit_instruction(&mut self, instruction: &Instruction<'a>, reads_mutable_memory: bool) {
        let Instruction { result, opcode, callee_or_predicate, result_type, location, .. } =
            instruction;
        let (operand_numbers, operand_variances): (Vec<_>, Vec<_>) =
            (instruction.input_values().into_iter())
                .map(|value| self.visit_operand(value))
                .map(|info| (info.number, info.variance))
                .unzip();
        let is_subscript_marker = *callee_or_predicate == SUBSCRIPT_MARKER;
        let is_pure = is_subscript_marker || !matches!(*opcode, "phi" | "alloca" | "call");
        let variance = if is_pure && !reads_mutable_memory {
            self.compute_variance(instruction, &operand_variances)
        } else {
            Variance::Unknown
        };
        let number = if is_subscript_marker {
            operand_numbers[0]
        } else if is_pure && *opcode != "extractvalue" {
            // Loads of mutable memory are equal only within one Fortran statement.
            let statement = if reads_mutable_memory { location } else { "" };
            let operand_type =
                instruction.operands.first().map(|operand| get_operand_type(operand));
            self.number_expression(format!(
                "{opcode} {callee_or_predicate} {result_type} {operand_type:?} {operand_numbers:?} {statement}"
            ))
        } else {
            self.number_expression(result.to_string())
        };
        self.values.insert(result, ValueInfo { number, variance });
    }

    /// `instruction` must have no side effects. The only such call is the subscript marker.
    fn compute_variance(
        &self,
        instruction: &Instruction,
        operand_variances: &[Variance],
    ) -> Variance {
        use Variance::*;
        let is_nonzero_constant = |index: usize| {
            instruction.operand_value(index).parse::<i64>().is_ok_and(|factor| factor != 0)
        };
        match (instruction.opcode, operand_variances) {
            ("load", [Injective]) if self.loads_item(instruction) => Injective,
            ("sext" | "call", [Injective]) => Injective,
            ("add" | "sub", [Injective, Uniform] | [Uniform, Injective]) => Injective,
            ("mul", [Injective, _]) if is_nonzero_constant(1) => Injective,
            ("mul", [_, Injective]) if is_nonzero_constant(0) => Injective,
            _ if operand_variances.iter().all(|&variance| variance == Uniform) => Uniform,
            _ => Unknown,
        }
    }
}
