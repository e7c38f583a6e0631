//! Emits a `ScalarOp` in the `arith` and `math` dialects, on scalars or on vectors.

use std::cmp::Ordering;

use super::FunctionWriter;
use super::syntax::{format_literal, format_value_type, get_bit_width};
use crate::ir::{FLOAT32_PRECISION_MASK, MathOp, ScalarOp};
use crate::{DType, Scalar};

/// An SSA value of a scalar or a vector type.
#[derive(Clone)]
pub struct TypedValue {
    pub name: String,
    pub dtype: DType,
    /// `None` for a scalar.
    pub lanes: Option<usize>,
}

impl TypedValue {
    pub fn format_type(&self) -> String {
        format_value_type(self.dtype, self.lanes)
    }
}

impl FunctionWriter {
    pub fn emit_typed_op(&mut self, op: String, dtype: DType, lanes: Option<usize>) -> TypedValue {
        TypedValue { name: self.emit_pure_op(op), dtype, lanes }
    }

    pub fn emit_constant(
        &mut self,
        dtype: DType,
        value: Scalar,
        lanes: Option<usize>,
    ) -> TypedValue {
        let (text, ty) = (format_literal(dtype, value), format_value_type(dtype, lanes));
        let text = if lanes.is_some() { format!("dense<{text}>") } else { text };
        self.emit_typed_op(format!("arith.constant {text} : {ty}"), dtype, lanes)
    }

    pub fn emit_scalar_op(
        &mut self,
        scalar_op: ScalarOp,
        operands: &[TypedValue],
        result_dtype: DType,
    ) -> TypedValue {
        let last = &operands[operands.len() - 1];
        let select_by_dtype = |float, signed, unsigned| match last.dtype {
            dtype if dtype.is_float() => float,
            dtype if dtype.is_unsigned() => unsigned,
            _ => signed,
        };
        let math_op_name;
        let op = match scalar_op {
            ScalarOp::Convert | ScalarOp::Gather(_) => {
                return self.emit_conversion(last, result_dtype);
            }
            ScalarOp::Negate if !result_dtype.is_float() => {
                let zero = self.emit_constant(result_dtype, Scalar::Integer(0), last.lanes);
                return self.emit_scalar_op(
                    ScalarOp::Subtract,
                    &[zero, last.clone()],
                    result_dtype,
                );
            }
            ScalarOp::Select => {
                let [condition, on_true, on_false] = [0, 1, 2].map(|index| &operands[index].name);
                let types = format!("{}, {}", operands[0].format_type(), last.format_type());
                return self.emit_typed_op(
                    format!("arith.select {condition}, {on_true}, {on_false} : {types}"),
                    result_dtype,
                    last.lanes,
                );
            }
            ScalarOp::TruncateMantissa => {
                let bits = self.emit_cast("bitcast", last, DType::Int64);
                let mask = Scalar::Integer(FLOAT32_PRECISION_MASK.cast_signed());
                let mask = self.emit_constant(DType::Int64, mask, last.lanes);
                let op =
                    format!("arith.andi {}, {} : {}", bits.name, mask.name, bits.format_type());
                let masked = self.emit_typed_op(op, DType::Int64, last.lanes);
                return self.emit_cast("bitcast", &masked, result_dtype);
            }
            ScalarOp::Negate => "arith.negf",
            ScalarOp::Add => select_by_dtype("arith.addf", "arith.addi", "arith.addi"),
            ScalarOp::Subtract => select_by_dtype("arith.subf", "arith.subi", "arith.subi"),
            ScalarOp::Multiply => select_by_dtype("arith.mulf", "arith.muli", "arith.muli"),
            ScalarOp::Divide => select_by_dtype("arith.divf", "arith.divsi", "arith.divui"),
            ScalarOp::Remainder => select_by_dtype("arith.remf", "arith.remsi", "arith.remui"),
            ScalarOp::Maximum => select_by_dtype("arith.maximumf", "arith.maxsi", "arith.maxui"),
            ScalarOp::MaximumNumber => {
                select_by_dtype("arith.maxnumf", "arith.maxsi", "arith.maxui")
            }
            ScalarOp::Minimum => select_by_dtype("arith.minimumf", "arith.minsi", "arith.minui"),
            ScalarOp::Less => {
                select_by_dtype("arith.cmpf olt,", "arith.cmpi slt,", "arith.cmpi ult,")
            }
            ScalarOp::LessEqual => {
                select_by_dtype("arith.cmpf ole,", "arith.cmpi sle,", "arith.cmpi ule,")
            }
            ScalarOp::Equal => {
                select_by_dtype("arith.cmpf oeq,", "arith.cmpi eq,", "arith.cmpi eq,")
            }
            ScalarOp::Math(name) => {
                math_op_name = format!("math.{name}");
                &math_op_name
            }
        };
        let flags = match scalar_op {
            ScalarOp::Add | ScalarOp::Subtract | ScalarOp::Multiply => {
                select_by_dtype(" fastmath<contract>", "", "")
            }
            // Ignoring the sign of zero makes a ReLU one instruction.
            ScalarOp::Maximum | ScalarOp::MaximumNumber | ScalarOp::Minimum => {
                select_by_dtype(" fastmath<nsz>", "", "")
            }
            _ => "",
        };
        let names: Vec<&str> = operands.iter().map(|operand| operand.name.as_str()).collect();
        self.emit_typed_op(
            format!("{op} {}{flags} : {}", names.join(", "), last.format_type()),
            result_dtype,
            last.lanes,
        )
    }

    pub fn emit_conversion(&mut self, value: &TypedValue, to: DType) -> TypedValue {
        let from = value.dtype;
        let op = match (from.is_float(), to.is_float(), get_bit_width(from).cmp(&get_bit_width(to)))
        {
            _ if from == to => return value.clone(),
            _ if to == DType::Bool => {
                let zero = self.emit_constant(from, Scalar::Integer(0), value.lanes).name;
                let comparison = if from.is_float() { "cmpf une" } else { "cmpi ne" };
                return self.emit_typed_op(
                    format!("arith.{comparison}, {}, {zero} : {}", value.name, value.format_type()),
                    to,
                    value.lanes,
                );
            }
            (true, false, _) if get_bit_width(to) < 32 => {
                let widened = self.emit_conversion(value, DType::Int32);
                return self.emit_conversion(&widened, to);
            }
            (true, false, _) => return self.emit_float_to_integer(value, to),
            (true, true, Ordering::Less) => "extf",
            (true, true, _) => "truncf",
            (false, true, _) if from.is_unsigned() => "uitofp",
            (false, true, _) => "sitofp",
            (false, false, Ordering::Equal) => return TypedValue { dtype: to, ..value.clone() },
            (false, false, Ordering::Greater) => "trunci",
            (false, false, Ordering::Less) if from.is_unsigned() => "extui",
            (false, false, Ordering::Less) => "extsi",
        };
        self.emit_cast(op, value, to)
    }

    /// An out-of-range `fptosi` is poison, which could reach an index. It gives the lowest integer
    /// instead, as TensorFlow does on x86.
    fn emit_float_to_integer(&mut self, value: &TypedValue, to: DType) -> TypedValue {
        let lowest = to.get_value_range()[0];
        let magnitude = self.emit_scalar_op(
            ScalarOp::Math(MathOp::Absf),
            std::slice::from_ref(value),
            value.dtype,
        );
        let limit = self.emit_constant(value.dtype, Scalar::Float(-lowest.to_f64()), value.lanes);
        let is_in_range = self.emit_scalar_op(ScalarOp::Less, &[magnitude, limit], DType::Bool);
        let operands = [
            is_in_range,
            self.emit_cast("fptosi", value, to),
            self.emit_constant(to, lowest, value.lanes),
        ];
        self.emit_scalar_op(ScalarOp::Select, &operands, to)
    }

    fn emit_cast(&mut self, op: &str, value: &TypedValue, to: DType) -> TypedValue {
        self.emit_typed_op(
            format!(
                "arith.{op} {} : {} to {}",
                value.name,
                value.format_type(),
                format_value_type(to, value.lanes)
            ),
            to,
            value.lanes,
        )
    }
}
