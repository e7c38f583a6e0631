//! Traces SSA values back to a function's parameters and to globals.

use super::bound_expr::{AddressBase, BoundExpr, BoundInput, Operator};
use crate::ir::{
    Definitions, Function, GepOffset, Instruction, Module, get_operand_type, parse_constant_address,
};

pub struct ValueTracer<'m, 'a> {
    module: &'m Module<'a>,
    function: &'m Function<'a>,
    definitions: Definitions<'m, 'a>,
}

impl<'m, 'a> ValueTracer<'m, 'a> {
    pub fn new(module: &'m Module<'a>, function: &'m Function<'a>) -> Self {
        ValueTracer { module, function, definitions: function.index_definitions() }
    }

    fn find_definition(&self, value: &str, opcode: &str) -> Option<&'m Instruction<'a>> {
        self.definitions.get(value).copied().filter(|definition| definition.opcode == opcode)
    }

    /// Folds an `extractvalue` of an `insertvalue`. flang keeps a string's address and length in
    /// such an aggregate.
    fn resolve_extractvalue(&self, value: &'a str) -> &'a str {
        let Some(extract) = self.find_definition(value, "extractvalue") else { return value };
        let mut aggregate = extract.operand_value(0);
        while let Some(insert) = self.find_definition(aggregate, "insertvalue") {
            if insert.operands[2..] == extract.operands[1..] {
                return self.resolve_extractvalue(insert.operand_value(1));
            }
            aggregate = insert.operand_value(0);
        }
        value
    }

    /// Expresses a pointer as a parameter or global plus a constant byte offset.
    pub fn resolve_address(&self, value: &'a str) -> Option<(AddressBase, i64)> {
        let value = self.resolve_extractvalue(value);
        if let Some((symbol, offset)) = parse_constant_address(value) {
            return Some((AddressBase::Global(symbol.to_owned()), offset));
        }
        if !self.definitions.contains_key(value) {
            return Some((AddressBase::Parameter(self.function.find_parameter(value)?), 0));
        }
        let gep = self.find_definition(value, "getelementptr")?;
        let (base, mut offset) = self.resolve_address(gep.operand_value(1))?;
        for gep_offset in self.module.decompose_gep(gep).ok()? {
            let GepOffset::Constant(bytes) = gep_offset else { return None };
            offset += bytes;
        }
        Some((base, offset))
    }

    /// If `value` is the base address loaded from a descriptor parameter, returns that parameter.
    pub fn find_descriptor_parameter(&self, value: &'a str) -> Option<usize> {
        let load = self.find_definition(value, "load")?;
        match self.resolve_address(load.operand_value(1))? {
            (AddressBase::Parameter(index), 0) => Some(index),
            _ => None,
        }
    }

    /// Returns the first value stored to `alloca`. flang spills a VALUE argument this way.
    pub fn find_first_stored_value(&self, alloca: &str) -> Option<&'a str> {
        let mut stores = self.function.filter_by_opcode("store");
        stores.find(|store| store.operand_value(1) == alloca).map(|store| store.operand_value(0))
    }

    /// Returns the first parameter from which `value` is copied.
    pub fn find_source_parameter(&self, value: &'a str) -> Option<usize> {
        let Some(definition) = self.definitions.get(value) else {
            return self.function.find_parameter(value);
        };
        if !matches!(definition.opcode, "insertvalue" | "load" | "zext" | "trunc") {
            return None;
        }
        definition.input_values().into_iter().find_map(|input| self.find_source_parameter(input))
    }

    /// Reconstructs the expression that computes an integer value.
    pub fn trace_bound(&self, value: &'a str) -> Option<BoundExpr> {
        let value = self.resolve_extractvalue(value);
        if let Ok(constant) = value.parse() {
            return Some(BoundExpr::Constant(constant));
        }
        let Some(definition) = self.definitions.get(value) else {
            let index = self.function.find_parameter(value)?;
            let size = self.compute_operand_size(self.function.parameters[index])?;
            return Some(BoundExpr::Input(BoundInput::Parameter { index, size }));
        };
        let trace_operand = |index| self.trace_bound(definition.operand_value(index));
        let trace_binary = |operator, left_index: usize| {
            let (left, right) = (trace_operand(left_index)?, trace_operand(left_index + 1)?);
            Some(BoundExpr::binary(operator, left, right))
        };
        match definition.opcode {
            "sext" | "trunc" => trace_operand(0),
            "add" => trace_binary(Operator::Add, 0),
            "sub" => trace_binary(Operator::Subtract, 0),
            "mul" => trace_binary(Operator::Multiply, 0),
            "sdiv" => trace_binary(Operator::Divide, 0),
            "load" => self.trace_load(definition),
            "select" => trace_binary(self.match_min_or_max(definition)?, 1),
            _ => None,
        }
    }

    fn trace_load(&self, load: &Instruction<'a>) -> Option<BoundExpr> {
        if let Some((base, offset)) = self.resolve_address(load.operand_value(1)) {
            let size = self.compute_operand_size(load.operands[0])?;
            return Some(BoundExpr::Input(BoundInput::Load { base, offset, size }));
        }
        let spilled_value = self.find_first_stored_value(load.operand_value(1))?;
        self.function.find_parameter(spilled_value).and_then(|_| self.trace_bound(spilled_value))
    }

    /// Matches `select (icmp sgt a, b), a, b`, and the same with `slt`.
    fn match_min_or_max(&self, select: &Instruction<'a>) -> Option<Operator> {
        let comparison = self.find_definition(select.operand_value(0), "icmp")?;
        if comparison.input_values() != select.input_values()[1..] {
            return None;
        }
        match comparison.callee_or_predicate {
            "sgt" => Some(Operator::Max),
            "slt" => Some(Operator::Min),
            _ => None,
        }
    }

    fn compute_operand_size(&self, operand: &str) -> Option<u64> {
        Some(self.module.parse_type(get_operand_type(operand)).ok()?.size())
    }

    /// Traces an extent or a string length, without the `max(…, 0)` that flang wraps around it.
    pub fn trace_extent(&self, value: &'a str) -> Option<BoundExpr> {
        Some(match self.trace_bound(value)? {
            BoundExpr::Binary(Operator::Max, operands) if operands[1] == BoundExpr::Constant(0) => {
                operands[0].clone()
            }
            expression => expression,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = "
define void @f(ptr %0, i64 %1) {
  %3 = getelementptr i8, ptr %0, i64 4
  %4 = load i32, ptr %3
  %5 = sext i32 %4 to i64
  %6 = mul i64 %5, %1
  %7 = icmp sgt i64 %6, 0
  %8 = select i1 %7, i64 %6, i64 0
  %9 = select i1 %7, i64 0, i64 %6
  %10 = call i64 @g(i64 %8)
  ret void
}";

    #[test]
    fn extent_is_traced_to_loads_and_parameters() {
        let module = Module::parse(MODULE);
        let tracer = ValueTracer::new(&module, &module.functions[0]);
        let load = BoundInput::Load { base: AddressBase::Parameter(0), offset: 4, size: 4 };
        let factors = [load, BoundInput::Parameter { index: 1, size: 8 }].map(BoundExpr::Input);
        let expected = BoundExpr::Binary(Operator::Multiply, Box::new(factors));
        assert_eq!(tracer.trace_extent("%8"), Some(expected));
        assert_eq!((tracer.trace_extent("%9"), tracer.trace_extent("%10")), (None, None));
    }
}
