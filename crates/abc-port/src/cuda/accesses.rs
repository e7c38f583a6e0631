//! Traces each pointer of the inlined routine to an object that all items share, and lists the
//! accesses to those objects. Pointers to locals and constants are private, and are not traced.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::routine::KernelRoutine;
use crate::ir::{
    Definitions, Function, GepOffset, Instruction, Module, get_operand_type, get_operand_value,
    parse_constant_address,
};

/// Prefixes of the functions that terminate the program. The kernel aborts instead.
pub const TERMINATING_FUNCTIONS: [&str; 3] =
    ["_FortranAStopStatement", "_FortranAReportFatal", "llvm.trap"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SharedObject {
    Parameter(usize),
    Global(String),
    /// The data of the descriptor at a byte offset in another object.
    DescriptorTarget(Box<SharedObject>, i64),
}

#[derive(Clone, PartialEq)]
pub struct SharedPointer {
    pub object: SharedObject,
    /// The sum of the constant offsets that precede the first dynamic index.
    pub offset: i64,
    pub has_dynamic_offset: bool,
}

pub struct MemoryAccess<'m, 'a> {
    pub instruction: &'m Instruction<'a>,
    pub block_index: usize,
    /// The SSA value or constant that it accesses.
    pub address: &'a str,
    pub pointer: SharedPointer,
    /// In bytes. `None` for a memory intrinsic with a dynamic length.
    pub size: Option<u64>,
    pub is_write: bool,
}

pub struct AccessAnalysis<'m, 'a> {
    pub module: &'m Module<'a>,
    pub function: &'m Function<'a>,
    pub definitions: Definitions<'m, 'a>,
    /// In instruction order. Loads of the item's index are not included.
    pub accesses: Vec<MemoryAccess<'m, 'a>>,
    /// The SSA value of the item parameter.
    pub item_value: Option<&'a str>,
    pointers: HashMap<&'a str, SharedPointer>,
    /// The globals that are never written. The kernel embeds their initialisers.
    constant_globals: Vec<&'a str>,
}

impl SharedPointer {
    fn new(object: SharedObject, offset: i64) -> Self {
        SharedPointer { object, offset, has_dynamic_offset: false }
    }
}

impl<'m, 'a> AccessAnalysis<'m, 'a> {
    pub fn from_module(kernel: &KernelRoutine, module: &'m Module<'a>) -> Result<Self> {
        let KernelRoutine { program, routine, item_parameter, .. } = kernel;
        let function = module
            .defined_functions()
            .find(|function| function.symbol == routine.symbol)
            .with_context(|| format!("the inlined module has no function {}", routine.symbol))?;
        let is_read_only_local = |symbol| {
            let storage = program.find_storage(symbol);
            storage.is_some_and(|storage| {
                storage.is_saved_local() && !program.is_ever_written(storage)
            })
        };
        let constant_globals = (module.globals.iter())
            .filter(|global| global.is_constant || is_read_only_local(global.symbol))
            .map(|global| global.symbol);
        let mut analysis = AccessAnalysis {
            module,
            function,
            definitions: function.index_definitions(),
            accesses: Vec::new(),
            item_value: item_parameter.map(|index| get_operand_value(function.parameters[index])),
            pointers: HashMap::new(),
            constant_globals: constant_globals.collect(),
        };
        for instruction in function.instructions() {
            reject_runtime_call(instruction)
                .with_context(|| format!("at {}", module.format_location(instruction.location)))?;
        }
        analysis.trace_pointers(*item_parameter)?;
        for (block_index, block) in function.blocks.iter().enumerate() {
            for instruction in
                block.instructions.iter().filter(|instruction| !instruction.is_debug_record())
            {
                analysis.validate_pointer_uses(instruction)?;
                analysis.record_accesses(kernel, block_index, instruction)?;
            }
        }
        Ok(analysis)
    }

    /// Returns `None` if `value` is not a pointer into shared memory.
    pub fn resolve_pointer(&self, value: &str) -> Option<SharedPointer> {
        match parse_constant_address(value) {
            Some((symbol, _)) if self.constant_globals.contains(&symbol) => None,
            Some((symbol, offset)) => {
                Some(SharedPointer::new(SharedObject::Global(symbol.to_owned()), offset))
            }
            None => self.pointers.get(value).cloned(),
        }
    }

    /// Propagates pointers from the parameters and globals, to a fixed point.
    fn trace_pointers(&mut self, item_parameter: Option<usize>) -> Result<()> {
        for (index, parameter) in self.function.parameters.iter().enumerate() {
            if get_operand_type(parameter) == "ptr" && Some(index) != item_parameter {
                let pointer = SharedPointer::new(SharedObject::Parameter(index), 0);
                self.pointers.insert(get_operand_value(parameter), pointer);
            }
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for instruction in self.function.instructions() {
                if let Some(pointer) = self.derive_pointer(instruction)? {
                    has_changed |=
                        self.pointers.insert(instruction.result, pointer.clone()) != Some(pointer);
                }
            }
        }
        Ok(())
    }

    /// Returns the shared pointer that `instruction` defines, if any.
    fn derive_pointer(&self, instruction: &Instruction<'a>) -> Result<Option<SharedPointer>> {
        Ok(match instruction.opcode {
            "getelementptr" => {
                let Some(mut pointer) = self.resolve_pointer(instruction.operand_value(1)) else {
                    return Ok(None);
                };
                for offset in self.module.decompose_gep(instruction)? {
                    match offset {
                        GepOffset::Constant(bytes) if !pointer.has_dynamic_offset => {
                            pointer.offset += bytes
                        }
                        _ => pointer.has_dynamic_offset = true,
                    }
                }
                Some(pointer)
            }
            "load" if instruction.operands[0] == "ptr" => {
                self.resolve_pointer(instruction.operand_value(1)).map(|descriptor| {
                    let target = SharedObject::DescriptorTarget(
                        Box::new(descriptor.object),
                        descriptor.offset,
                    );
                    SharedPointer::new(target, 0)
                })
            }
            "phi" | "select" => {
                let find_input = || {
                    instruction
                        .input_values()
                        .into_iter()
                        .find_map(|input| self.resolve_pointer(input))
                };
                let pointer = self.pointers.get(instruction.result).cloned().or_else(find_input);
                pointer.map(|pointer| SharedPointer { has_dynamic_offset: true, ..pointer })
            }
            _ => None,
        })
    }

    /// Rejects the uses of a shared pointer that the analysis cannot follow.
    fn validate_pointer_uses(&self, instruction: &Instruction<'a>) -> Result<()> {
        let inputs = instruction.input_values();
        let Some(first_pointer) = inputs.iter().find_map(|input| self.resolve_pointer(input))
        else {
            return Ok(());
        };
        let format_location = || self.module.format_location(instruction.location);
        match instruction.opcode {
            "phi" | "select" => {
                let has_same_base = |pointer: SharedPointer| {
                    pointer.object == first_pointer.object && pointer.offset == first_pointer.offset
                };
                let condition_count = usize::from(instruction.opcode == "select");
                let is_unambiguous = (inputs.iter().skip(condition_count))
                    .filter(|input| !matches!(**input, "null" | "undef" | "poison"))
                    .all(|input| self.resolve_pointer(input).is_some_and(has_same_base));
                ensure!(
                    is_unambiguous,
                    "a pointer may refer to either of two variables, at {}",
                    format_location()
                );
            }
            "load" | "store" if get_operand_type(instruction.operands[0]).contains("ptr") => {
                let loads_base_address =
                    instruction.opcode == "load" && instruction.operands[0] == "ptr";
                ensure!(
                    loads_base_address,
                    "the routine allocates or associates a shared variable, or copies its descriptor, at {}",
                    format_location()
                );
            }
            "getelementptr" | "load" | "store" | "call" | "icmp" | "ptrtoint" => {}
            opcode => bail!(
                "the routine uses a shared address in an unsupported `{opcode}`, at {}",
                format_location()
            ),
        }
        Ok(())
    }

    fn record_accesses(
        &mut self,
        kernel: &KernelRoutine,
        block_index: usize,
        instruction: &'m Instruction<'a>,
    ) -> Result<()> {
        let compute_value_size = || {
            self.module
                .parse_type(get_operand_type(instruction.operands[0]))
                .map(|value_type| value_type.size())
        };
        let parse_length = || instruction.operand_value(2).parse().ok();
        // The index of each address operand, the size of its access, and whether it is a write.
        let address_operands = match instruction.opcode {
            "load" => vec![(1, Some(compute_value_size()?), false)],
            "store" => vec![(1, Some(compute_value_size()?), true)],
            "call" if instruction.copies_memory() => {
                vec![(1, parse_length(), false), (0, parse_length(), true)]
            }
            "call" if instruction.callee_or_predicate.starts_with("@llvm.memset") => {
                vec![(0, parse_length(), true)]
            }
            _ => Vec::new(),
        };
        for (operand_index, size, is_write) in address_operands {
            let address = instruction.operand_value(operand_index);
            if let Some(item_parameter) = kernel.item_parameter
                && is_write
                && Some(address) == self.item_value
            {
                bail!(
                    "the routine modifies the loop index {}, at {}",
                    kernel.routine.parameters[item_parameter].name,
                    self.module.format_location(instruction.location)
                );
            }
            if let Some(pointer) = self.resolve_pointer(address) {
                self.accesses.push(MemoryAccess {
                    instruction,
                    block_index,
                    address,
                    pointer,
                    size,
                    is_write,
                });
            }
        }
        Ok(())
    }
}

/// Rejects a call into flang's runtime, unless the kernel has a replacement for it.
fn reject_runtime_call(instruction: &Instruction) -> Result<()> {
    let callee = instruction.callee().unwrap_or_default();
    let is_supported = TERMINATING_FUNCTIONS
        .iter()
        .chain(&["_FortranAMod"])
        .any(|prefix| callee.starts_with(prefix));
    match callee.strip_prefix("_FortranA").filter(|_| !is_supported) {
        Some("RandomNumber") => {
            bail!("RANDOM_NUMBER shares its state between all items; use one abc_stream per item")
        }
        Some(name) => {
            bail!("the routine calls {name} in flang's runtime, which is not available on a GPU")
        }
        None => Ok(()),
    }
}
