//! Translates LLVM types, values and addresses to C, and collects the declarations that they need.
//!
//! A pointer into shared memory is represented by its byte offset in its object. Each access adds
//! that offset to the base of its region's device buffer.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};

use super::buffers::DeviceBuffer;
use super::constants::{encode_constant, format_byte_list, format_literal};
use super::operations::Operand;
use crate::c::to_c_identifier;
use crate::cuda::accesses::AccessAnalysis;
use crate::cuda::dependence::{SharingMode, SharingPlan};
use crate::ir::{Type, get_operand_type, get_operand_value, parse_constant_address};

pub struct KernelWriter<'w, 'm, 'a> {
    pub memory: &'w AccessAnalysis<'m, 'a>,
    pub plan: &'w SharingPlan,
    pub buffers: &'w [DeviceBuffer],
    /// For each accessed address in shared memory, the index of its region and buffer.
    pub region_indices: HashMap<&'a str, usize>,
    /// The C definition of each aggregate type.
    pub structs: Vec<(Type, String)>,
    /// The C definition of each constant global, by symbol.
    pub constant_tables: BTreeMap<&'a str, String>,
    /// The names of the variables, by C type. They are declared up front, since `goto` cannot skip
    /// an initialisation.
    pub variables: BTreeMap<String, Vec<String>>,
    /// The definitions of the parameters and stack allocations.
    pub prologue: Vec<String>,
}

/// Returns `v7` for the value `%7`.
pub fn format_variable_name(value: &str) -> String {
    format!("v{}", to_c_identifier(&value[1..]))
}

/// Returns `block7` for the label `%7`.
pub fn format_label(label: &str) -> String {
    format!("block{}", to_c_identifier(&label[1..]))
}

impl<'w, 'm, 'a> KernelWriter<'w, 'm, 'a> {
    pub fn new(
        memory: &'w AccessAnalysis<'m, 'a>,
        plan: &'w SharingPlan,
        buffers: &'w [DeviceBuffer],
    ) -> Self {
        let mut region_indices = HashMap::new();
        for (region_index, (region, _)) in plan.regions.iter().enumerate() {
            for &access_index in &region.access_indices {
                region_indices.insert(memory.accesses[access_index].address, region_index);
            }
        }
        KernelWriter {
            memory,
            plan,
            buffers,
            region_indices,
            structs: Vec::new(),
            constant_tables: BTreeMap::new(),
            variables: BTreeMap::new(),
            prologue: Vec::new(),
        }
    }

    pub fn parse_operand_type(&self, operand: &str) -> Result<Type> {
        self.memory.module.parse_type(get_operand_type(operand))
    }

    /// Returns the C name of a type. An aggregate becomes a struct, so that it can be assigned.
    pub fn format_type(&mut self, llvm_type: &Type) -> Result<String> {
        let members = match llvm_type {
            Type::Integer(1) => return Ok("bool".to_owned()),
            Type::Integer(bits @ (8 | 16 | 32 | 64)) => return Ok(format!("u{bits}")),
            Type::Float(32) => return Ok("float".to_owned()),
            Type::Float(64) => return Ok("double".to_owned()),
            Type::Pointer => return Ok("abc_address".to_owned()),
            Type::Integer(bits) | Type::Float(bits) => {
                bail!("{bits}-bit arithmetic is not supported in a kernel")
            }
            Type::Array(length, element) => format!("{} m[{length}]; ", self.format_type(element)?),
            Type::Struct(fields) => (fields.iter().enumerate())
                .map(|(index, field)| Ok(format!("{} m{index}; ", self.format_type(field)?)))
                .collect::<Result<String>>()?,
        };
        let existing_index = self.structs.iter().position(|(other, _)| other == llvm_type);
        let name = format!("type{}", existing_index.unwrap_or(self.structs.len()));
        if existing_index.is_none() {
            self.structs.push((llvm_type.clone(), format!("struct {name} {{ {members}}};")));
        }
        Ok(name)
    }

    /// Translates an SSA value or a constant.
    pub fn translate_value(&mut self, llvm_type: Type, value: &'a str) -> Result<Operand> {
        let text = match parse_constant_address(value).filter(|_| llvm_type == Type::Pointer) {
            Some((_, offset)) if self.memory.resolve_pointer(value).is_some() => offset.to_string(),
            Some((symbol, offset)) => {
                format!("((char *){} + {offset})", self.emit_constant_table(symbol)?)
            }
            None if value.starts_with('%') => format_variable_name(value),
            None => format_literal(&llvm_type, &self.format_type(&llvm_type)?, value)?,
        };
        Ok(Operand { text, llvm_type })
    }

    /// Translates a value with its type, such as `i32 %7`.
    pub fn translate_operand(&mut self, operand: &'a str) -> Result<Operand> {
        self.translate_value(self.parse_operand_type(operand)?, get_operand_value(operand))
    }

    /// Defines a device array with a constant global's initialiser, and returns its name.
    fn emit_constant_table(&mut self, symbol: &'a str) -> Result<String> {
        let name = format!("table{}", to_c_identifier(symbol));
        if !self.constant_tables.contains_key(symbol) {
            let module = self.memory.module;
            let (value_type, initializer) = (module.globals.iter())
                .find(|global| global.symbol == symbol)
                .and_then(|global| Some((global.value_type, global.initializer?)))
                .with_context(|| format!("no --fortran source defines {symbol}"))?;
            let bytes =
                format_byte_list(&encode_constant(&module.parse_type(value_type)?, initializer)?);
            let definition =
                format!("alignas(16) static __device__ const u8 {name}[] = {{{bytes}}};");
            self.constant_tables.insert(symbol, definition);
        }
        Ok(name)
    }

    /// Returns a `char *` expression for an accessed address, and its sharing mode if it is shared.
    pub fn translate_address(&mut self, address: &'a str) -> Result<(String, Option<SharingMode>)> {
        let pointer = self.translate_value(Type::Pointer, address)?.text;
        let Some(&region_index) = self.region_indices.get(address) else {
            return Ok((pointer, None));
        };
        let (region, mode) = &self.plan.regions[region_index];
        let offset =
            if region.offset == 0 { pointer } else { format!("({pointer} - {})", region.offset) };
        Ok((format!("{}base + {offset}", self.buffers[region_index].identifier), Some(*mode)))
    }
}
