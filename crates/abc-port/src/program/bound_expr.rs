//! Integer expressions for array bounds and string lengths, such as `n + 1` in `a(0:n)`.
//!
//! Capture files store these types with postcard: do not reorder their fields or variants.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BoundExpr {
    Constant(i64),
    Input(BoundInput),
    Binary(Operator, Box<[BoundExpr; 2]>),
}

/// An integer of `size` bytes whose value is known only at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BoundInput {
    /// A parameter that is passed by value.
    Parameter { index: usize, size: u64 },
    /// The integer at `base + offset`.
    Load { base: AddressBase, offset: i64, size: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AddressBase {
    /// A pointer parameter, by index.
    Parameter(usize),
    /// A global, by symbol.
    Global(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Max,
    Min,
}

impl BoundExpr {
    /// Builds `left operator right`, folding constants and removing identities.
    pub fn binary(operator: Operator, left: BoundExpr, right: BoundExpr) -> BoundExpr {
        use {BoundExpr::*, Operator::*};
        let unsimplified = Binary(operator, Box::new([left.clone(), right.clone()]));
        match (operator, left, right) {
            (_, Constant(_), Constant(_)) => {
                unsimplified.as_constant().map_or(unsimplified, Constant)
            }
            (Add | Subtract, operand, Constant(0)) | (Add, Constant(0), operand) => operand,
            (Multiply, operand, Constant(1)) | (Multiply, Constant(1), operand) => operand,
            (Subtract, operand, Constant(value)) if value != i64::MIN => {
                Self::binary(Add, operand, Constant(-value))
            }
            (Add, Constant(value), operand) => Self::binary(Add, operand, Constant(value)),
            // (x + c1) + c2 = x + (c1 + c2)
            (Add, Binary(Add, addends), Constant(value)) if addends[1].as_constant().is_some() => {
                let [operand, constant] = *addends;
                Self::binary(Add, operand, Self::binary(Add, constant, Constant(value)))
            }
            // (x - y) + y = x
            (Add, Binary(Subtract, operands), addend) if operands[1] == addend => {
                operands[0].clone()
            }
            _ => unsimplified,
        }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.evaluate(&|_| None)
    }

    pub fn list_inputs(&self) -> Vec<&BoundInput> {
        match self {
            BoundExpr::Constant(_) => Vec::new(),
            BoundExpr::Input(input) => vec![input],
            BoundExpr::Binary(_, operands) => operands.iter().flat_map(Self::list_inputs).collect(),
        }
    }

    /// Returns `None` on overflow, on division by zero, or if `read_input` returns `None`.
    pub fn evaluate(&self, read_input: &dyn Fn(&BoundInput) -> Option<i64>) -> Option<i64> {
        let (operator, [left, right]) = match self {
            BoundExpr::Constant(value) => return Some(*value),
            BoundExpr::Input(input) => return read_input(input),
            BoundExpr::Binary(operator, operands) => (operator, &**operands),
        };
        let (left, right) = (left.evaluate(read_input)?, right.evaluate(read_input)?);
        match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::Divide => left.checked_div(right),
            Operator::Max => Some(left.max(right)),
            Operator::Min => Some(left.min(right)),
        }
    }

    /// Formats the expression in the syntax that Fortran and C share. `function_prefix` is
    /// prepended to `max` and `min`.
    pub fn format(
        &self,
        function_prefix: &str,
        format_input: &dyn Fn(&BoundInput) -> String,
    ) -> String {
        use Operator::*;
        let (operator, [left, right]) = match self {
            BoundExpr::Constant(value) => return value.to_string(),
            BoundExpr::Input(input) => return format_input(input),
            BoundExpr::Binary(operator, operands) => (operator, &**operands),
        };
        let format = |operand: &BoundExpr| operand.format(function_prefix, format_input);
        let parenthesize = |operand: &BoundExpr| match operand {
            BoundExpr::Binary(Add | Subtract | Divide | Multiply, _) => {
                format!("({})", format(operand))
            }
            _ => format(operand),
        };
        match (operator, right) {
            (Add, BoundExpr::Constant(value @ ..0)) => {
                format!("{} - {}", format(left), value.unsigned_abs())
            }
            (Add, _) => format!("{} + {}", format(left), format(right)),
            (Subtract, _) => format!("{} - {}", format(left), parenthesize(right)),
            (Multiply, _) => format!("{} * {}", parenthesize(left), parenthesize(right)),
            (Divide, _) => format!("{} / {}", parenthesize(left), parenthesize(right)),
            (Max, _) => format!("{function_prefix}max({}, {})", format(left), format(right)),
            (Min, _) => format!("{function_prefix}min({}, {})", format(left), format(right)),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::BoundExpr::{Binary, Constant, Input};
    use super::Operator::*;
    use super::*;

    fn create_input(index: usize) -> BoundExpr {
        Input(BoundInput::Parameter { index, size: 8 })
    }

    fn get_input_index(input: &BoundInput) -> usize {
        let BoundInput::Parameter { index, .. } = input else { unreachable!() };
        *index
    }

    fn format_expression(expression: &BoundExpr) -> String {
        expression.format("", &|input| ["m", "n"][get_input_index(input)].to_owned())
    }

    /// Returns the same random expression twice: unsimplified and simplified.
    fn generate_expression(rng: &mut Pcg64, depth: u32) -> [BoundExpr; 2] {
        if depth == 0 || rng.random_bool(0.2) {
            let leaf = match rng.random_range(0..4) {
                index @ 0..2 => create_input(index),
                _ => Constant(rng.random_range(-2..3)),
            };
            return [leaf.clone(), leaf];
        }
        let operator = [Add, Add, Subtract, Multiply, Divide, Max, Min][rng.random_range(0..7)];
        let [left, simplified_left] = generate_expression(rng, depth - 1);
        let [right, simplified_right] = generate_expression(rng, depth - 1);
        [
            Binary(operator, Box::new([left, right])),
            BoundExpr::binary(operator, simplified_left, simplified_right),
        ]
    }

    #[test]
    fn simplification_preserves_the_value() {
        let mut rng = Pcg64::seed_from_u64(1);
        for _ in 0..5000 {
            let [original, simplified] = generate_expression(&mut rng, 4);
            let values = [rng.random_range(-9..10), rng.random_range(-9..10)];
            let read_input = |input: &BoundInput| Some(values[get_input_index(input)]);
            if let Some(expected) = original.evaluate(&read_input) {
                assert_eq!(simplified.evaluate(&read_input), Some(expected), "{original:?}");
            }
        }
    }

    #[test]
    fn upper_bound_is_recovered_from_extent_and_lower_bound() {
        let (lower, upper) = (create_input(0), create_input(1));
        let difference = BoundExpr::binary(Subtract, upper.clone(), lower.clone());
        let extent = BoundExpr::binary(Add, difference, Constant(1));
        let last_offset = BoundExpr::binary(Subtract, extent, Constant(1));
        assert_eq!(BoundExpr::binary(Add, last_offset, lower), upper);
    }

    #[test]
    fn formatting_respects_precedence() {
        let sum = BoundExpr::binary(Subtract, create_input(1), Constant(1));
        let product = BoundExpr::binary(Multiply, create_input(0), sum.clone());
        assert_eq!(format_expression(&product), "m * (n - 1)");
        let difference = BoundExpr::binary(Subtract, create_input(0), sum);
        let clamped = BoundExpr::binary(Max, difference, Constant(0));
        assert_eq!(format_expression(&clamped), "max(m - (n - 1), 0)");
    }

    #[test]
    fn overflow_and_division_by_zero_have_no_value() {
        for (operator, left, right) in [(Add, i64::MAX, 1), (Divide, 1, 0)] {
            let expression = BoundExpr::binary(operator, Constant(left), Constant(right));
            assert_eq!(expression.as_constant(), None);
        }
        let difference = BoundExpr::binary(Subtract, create_input(0), Constant(i64::MIN));
        assert_eq!(difference.evaluate(&|_| Some(-1)), Some(i64::MAX));
    }
}
