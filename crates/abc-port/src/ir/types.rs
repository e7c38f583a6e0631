//! LLVM types and their x86-64 data layout.

use anyhow::{Context, Result, bail};

use super::instruction::Instruction;
use super::module::Module;
use super::syntax::{get_operand_value, slice_from, split_list, split_tokens};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// Holds the width in bits.
    Integer(u32),
    /// Holds the width in bits.
    Float(u32),
    Pointer,
    /// An array or a vector, with its length.
    Array(u64, Box<Type>),
    Struct(Vec<Type>),
}

/// The byte offset that one index of a `getelementptr` adds.
#[derive(Debug, PartialEq)]
pub enum GepOffset<'a> {
    Constant(i64),
    /// `index`, an operand with its type, multiplied by `stride` bytes.
    Scaled {
        index: &'a str,
        stride: u64,
    },
}

impl Type {
    /// The allocation size in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Type::Integer(bits) | Type::Float(bits) => {
                u64::from(bits.div_ceil(8)).next_power_of_two()
            }
            Type::Pointer => 8,
            Type::Array(length, element) => length * element.size(),
            Type::Struct(fields) => {
                self.member_offset(fields.len()).next_multiple_of(self.alignment())
            }
        }
    }

    fn alignment(&self) -> u64 {
        match self {
            Type::Array(_, element) => element.alignment(),
            Type::Struct(fields) => fields.iter().map(Type::alignment).max().unwrap_or(1),
            scalar => scalar.size(),
        }
    }

    /// The type of an array element or struct field. For a scalar, the type itself.
    pub fn member_type(&self, index: usize) -> &Type {
        match self {
            Type::Array(_, element) => element,
            Type::Struct(fields) => &fields[index],
            scalar => scalar,
        }
    }

    /// The byte offset of an array element or struct field. `index` may be one past the last.
    pub fn member_offset(&self, index: usize) -> u64 {
        let Type::Struct(fields) = self else { return index as u64 * self.member_type(0).size() };
        let previous_end = fields[..index]
            .iter()
            .fold(0u64, |end, field| end.next_multiple_of(field.alignment()) + field.size());
        previous_end.next_multiple_of(fields.get(index).map_or(1, Type::alignment))
    }
}

impl<'a> Module<'a> {
    pub fn parse_type(&self, text: &str) -> Result<Type> {
        let format_error = || format!("unsupported LLVM type `{text}`");
        Ok(match text {
            "ptr" => Type::Pointer,
            "half" | "bfloat" => Type::Float(16),
            "float" => Type::Float(32),
            "double" => Type::Float(64),
            "x86_fp80" => Type::Float(80),
            "fp128" => Type::Float(128),
            _ if text.starts_with('%') => {
                self.parse_type(self.named_types.get(text).with_context(format_error)?)?
            }
            // flang's packed structs have explicit padding, so the natural layout is the same.
            _ if text.starts_with("<{") => self.parse_type(&text[1..text.len() - 1])?,
            _ if text.starts_with('{') => {
                let fields = split_list(text).into_iter().map(|field| self.parse_type(field));
                Type::Struct(fields.collect::<Result<_>>()?)
            }
            _ if text.starts_with(['[', '<']) => {
                let contents = &text[1..text.len() - 1];
                let [length, _, element] = split_tokens(contents)[..] else {
                    bail!(format_error())
                };
                let element = self.parse_type(slice_from(contents, element))?;
                Type::Array(length.parse()?, Box::new(element))
            }
            _ => Type::Integer(text.trim_start_matches('i').parse().with_context(format_error)?),
        })
    }

    /// Returns the offset that each index of a `getelementptr` adds to its base pointer.
    pub fn decompose_gep(&self, gep: &Instruction<'a>) -> Result<Vec<GepOffset<'a>>> {
        // The first index steps over whole values of the source element type.
        let mut aggregate = Type::Array(0, Box::new(self.parse_type(gep.operands[0])?));
        let mut offsets = Vec::new();
        for &index in &gep.operands[2..] {
            let constant = get_operand_value(index).parse::<i64>().ok();
            let member = aggregate.member_type(constant.unwrap_or(0) as usize).clone();
            offsets.push(match (constant, &aggregate) {
                (Some(field), Type::Struct(_)) => {
                    GepOffset::Constant(aggregate.member_offset(field as usize) as i64)
                }
                (Some(count), _) => GepOffset::Constant(count * member.size() as i64),
                (None, _) => GepOffset::Scaled { index, stride: member.size() },
            });
            aggregate = member;
        }
        Ok(offsets)
    }
}
