//! Converts LLVM constants to bytes and to C literals.

use anyhow::{Context, Result, bail};

use crate::ir::{Type, get_operand_value, split_list, unescape_string};
use crate::memory::decode_integer;

/// LLVM prints a `float` or `double` without an exact decimal form as the bits of a `double`.
fn parse_float(text: &str) -> Result<f64> {
    match text.strip_prefix("0x") {
        Some(digits) => Ok(f64::from_bits(u64::from_str_radix(digits, 16)?)),
        None => Ok(text.parse()?),
    }
}

/// Returns the constant's representation in memory.
pub fn encode_constant(llvm_type: &Type, text: &str) -> Result<Vec<u8>> {
    let mut bytes = match (llvm_type, text) {
        (_, "zeroinitializer" | "undef" | "poison" | "null" | "false") => Vec::new(),
        (_, "true") => vec![1],
        (Type::Integer(_), _) => text.parse::<i128>()?.to_le_bytes().into(),
        (Type::Float(32), _) => (parse_float(text)? as f32).to_le_bytes().into(),
        (Type::Float(64), _) => parse_float(text)?.to_le_bytes().into(),
        (Type::Array(..), _) if text.starts_with("c\"") => unescape_string(text),
        (Type::Array(..) | Type::Struct(_), _) => {
            let mut bytes = Vec::new();
            for (index, member) in split_list(text).into_iter().enumerate() {
                bytes.resize(llvm_type.member_offset(index) as usize, 0);
                bytes.extend(encode_constant(
                    llvm_type.member_type(index),
                    get_operand_value(member),
                )?);
            }
            bytes
        }
        _ => bail!("a constant contains an address, or a real of a KIND other than 4 and 8"),
    };
    bytes.resize(llvm_type.size() as usize, 0);
    Ok(bytes)
}

/// `c_type` is the C name of `llvm_type`.
pub fn format_literal(llvm_type: &Type, c_type: &str, text: &str) -> Result<String> {
    let bytes = encode_constant(llvm_type, text)
        .with_context(|| format!("cannot translate the constant {text}"))?;
    let decode = || decode_integer(&bytes);
    Ok(match (llvm_type, parse_float(text).ok().filter(|value| value.is_finite())) {
        (Type::Float(32), Some(value)) => format!("({:?}f)", value as f32),
        (Type::Float(_), Some(value)) => format!("({value:?})"),
        (Type::Float(bits), None) => {
            format!("abc_bit_cast<{c_type}>((u{bits}){:#x})", decode() as u64)
        }
        (Type::Integer(_) | Type::Pointer, _) if decode().abs() < 1 << 31 => {
            format!("({c_type}){}", decode())
        }
        (Type::Integer(_), _) => format!("({c_type}){:#x}", decode() as u64),
        _ => format!(
            "abc_bit_cast<{c_type}>(abc_aliased<u8[{}]>{{{{{}}}}})",
            bytes.len(),
            format_byte_list(&bytes)
        ),
    })
}

pub fn format_byte_list(bytes: &[u8]) -> String {
    bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn struct_constant_is_encoded_with_padding() {
        let pair =
            Type::Struct(vec![Type::Integer(8), Type::Array(2, Box::new(Type::Integer(16)))]);
        let bytes = encode_constant(&pair, "{ i8 -1, [2 x i16] [i16 258, i16 3] }").unwrap();
        assert_eq!(bytes, [255, 0, 2, 1, 3, 0]);
    }

    #[test]
    fn float_literals_keep_their_exact_value() {
        let format_float = |text| format_literal(&Type::Float(32), "float", text).unwrap();
        assert_eq!(format_float("0x3FB99999A0000000"), "(0.1f)");
        assert_eq!(format_float("0x7FF0000000000000"), "abc_bit_cast<float>((u32)0x7f800000)");
    }
}
