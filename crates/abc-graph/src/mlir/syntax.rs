//! MLIR's syntax for types, literals, affine maps and locations.

use std::fmt::Display;

use crate::ir::AffineExpr;
use crate::{DType, Scalar, TensorType};

pub fn join_with_commas(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn get_bit_width(dtype: DType) -> usize {
    if dtype == DType::Bool { 1 } else { 8 * dtype.byte_size() }
}

/// Integer types are signless. The ops carry the signedness.
pub fn format_dtype(dtype: DType) -> String {
    format!("{}{}", if dtype.is_float() { 'f' } else { 'i' }, get_bit_width(dtype))
}

/// A vector type, or a scalar type if `lanes` is `None`.
pub fn format_value_type(dtype: DType, lanes: Option<usize>) -> String {
    lanes.map_or(format_dtype(dtype), |lanes| format!("vector<{lanes}x{}>", format_dtype(dtype)))
}

/// `kind` is `tensor` or `memref`.
pub fn format_shaped_type(kind: &str, ty: &TensorType) -> String {
    let lengths: String = ty.shape.iter().map(|length| format!("{length}x")).collect();
    format!("{kind}<{lengths}{}>", format_dtype(ty.dtype))
}

/// A finite float gets enough digits to round-trip. Any other float is written as its bits.
pub fn format_literal(dtype: DType, value: Scalar) -> String {
    let float = value.to_f64();
    match dtype {
        DType::Float32 if float.is_finite() => format!("{:.8e}", float as f32),
        DType::Float64 if float.is_finite() => format!("{float:.16e}"),
        DType::Float32 => format!("{:#X}", (float as f32).to_bits()),
        DType::Float64 => format!("{:#X}", float.to_bits()),
        _ => value.to_i64().to_string(),
    }
}

pub fn format_affine_map(map: &[AffineExpr], dim_count: usize) -> String {
    let format_expr = |expr: &AffineExpr| {
        let terms = expr.terms.iter().map(|&(dim, coefficient)| {
            if coefficient == 1 { format!("d{dim}") } else { format!("d{dim} * {coefficient}") }
        });
        let offset = (expr.offset != 0 || expr.terms.is_empty()).then(|| expr.offset.to_string());
        terms.chain(offset).collect::<Vec<_>>().join(" + ")
    };
    format!(
        "affine_map<({}) -> ({})>",
        join_with_commas((0..dim_count).map(|dim| format!("d{dim}"))),
        join_with_commas(map.iter().map(format_expr))
    )
}

/// The suffix ` loc("name")` of an op.
pub fn format_location(name: &str) -> String {
    let escape_byte = |byte: u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!(" loc(\"{}\")", name.bytes().map(escape_byte).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn float_literals_round_trip() {
        for value in [0.1, 1.0 + f32::EPSILON, f32::MAX, -f32::MIN_POSITIVE] {
            let literal = format_literal(DType::Float32, Scalar::Float(value.into()));
            assert_eq!(literal.parse(), Ok(value));
        }
        assert_eq!(format_literal(DType::Float32, Scalar::Float(f64::NEG_INFINITY)), "0xFF800000");
    }

    #[test]
    fn location_escapes_quotes_and_non_ascii_bytes() {
        assert_eq!(format_location("a/\"\\\né"), r#" loc("a/\22\5C\0A\C3\A9")"#);
    }
}
