//! The code generator computes `<2 x float>` in a whole register, whose other lanes hold arbitrary
//! values that can raise exceptions. This repeats the real lanes in them.

use std::collections::HashMap;

use crate::ir::{Builder, Type, Value};

/// The number of 32-bit lanes in an SSE register.
const REGISTER_LANE_COUNT: u32 = 4;

#[derive(Default)]
pub struct Widener {
    /// The wide form of each result and each phi that has one.
    wide_values: HashMap<Value, Value>,
    /// The phis whose wide form has no incoming values yet.
    incomplete_phis: Vec<Value>,
}

impl Widener {
    pub fn fill_register(&mut self, operation: Value) {
        let operand_type = operation.operand(0).ty();
        let (Some(lane_count @ 2..REGISTER_LANE_COUNT), Some(opcode)) =
            (operand_type.lane_count(), operation.opcode())
        else {
            return;
        };
        let has_uniform_arguments = operation
            .as_call()
            .is_none_or(|call| call.arguments().all(|argument| argument.ty() == operand_type));
        // `cvtps2pd` and `cvtdq2pd` read only two lanes.
        if operand_type.element_bits() != 32
            || operation.ty().element_bits() > 32
            || !has_uniform_arguments
        {
            return;
        }
        let builder = Builder::before(operation);
        let mut widen = |operand| self.widen_value(&builder, operand);
        let wide_type = get_wide_type(operation);
        let wide = match operation.as_call() {
            Some(call) => {
                let arguments: Vec<_> = call.arguments().map(widen).collect();
                // A conversion is overloaded on the types of both its result and its argument.
                let mut types = vec![wide_type, arguments[0].ty()];
                types.dedup();
                builder.build_overload(call, &types, &arguments)
            }
            None if operation.operand_count() == 1 => {
                builder.build_cast(opcode, widen(operation.operand(0)), wide_type)
            }
            None => builder.build_binary(
                opcode,
                widen(operation.operand(0)),
                widen(operation.operand(1)),
            ),
        };
        wide.copy_fast_math_flags(operation);
        let narrow = builder.build_shuffle(wide, 0..lane_count);
        self.wide_values.insert(narrow, wide);
        operation.replace_with(narrow);
    }

    /// Runs after the last [`Widener::fill_register`].
    pub fn complete_phis(&mut self) {
        while let Some(phi) = self.incomplete_phis.pop() {
            let wide_phi = self.wide_values[&phi];
            for (value, predecessor) in phi.incoming() {
                let wide = wide_phi.find_incoming(predecessor).unwrap_or_else(|| {
                    self.widen_value(&Builder::before(predecessor.terminator()), value)
                });
                wide_phi.add_incoming(wide, predecessor);
            }
        }
    }

    /// A phi gets a wide phi, since a shuffle would lengthen a recurrence through it.
    fn widen_value(&mut self, builder: &Builder, value: Value) -> Value {
        if let Some(&wide) = self.wide_values.get(&value) {
            return wide;
        }
        if value.is_phi() && value.incoming().all(|(arm, from)| arm != from.terminator()) {
            let wide = Builder::before(value).build_phi(get_wide_type(value), &[]);
            self.wide_values.insert(value, wide);
            self.incomplete_phis.push(value);
            return wide;
        }
        let lane_count = value.ty().lane_count().expect("the value is a vector");
        let lanes = (0..REGISTER_LANE_COUNT).map(|lane| lane % lane_count);
        // Otherwise the code generator would find the added lanes unused, and drop the shuffle.
        builder.build_opaque_copy(builder.build_shuffle(value, lanes), false)
    }
}

fn get_wide_type(value: Value) -> Type {
    value.ty().element().vector_of(REGISTER_LANE_COUNT)
}
