//! Interprocedural mod/ref analysis: the globals and arguments that each routine reads and writes.
//!
//! A flow-insensitive points-to analysis traces every pointer to its origins: globals, parameters
//! and locals. A call accesses its arguments as the callee accesses its parameters, which is
//! iterated to a fixed point. An external routine is assumed to read and write all its arguments.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::fortran_program::FortranProgram;
use super::routine::{IoStatement, ModRef, SideEffects};
use crate::ir::{
    Function, Instruction, Module, get_operand_type, get_operand_value, parse_constant_address,
};

const READ: ModRef = ModRef { reads: true, writes: false };
const WRITE: ModRef = ModRef { reads: false, writes: true };
const READ_WRITE: ModRef = ModRef { reads: true, writes: true };

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MemoryObject<'a> {
    /// A symbol and a byte offset.
    Global(&'a str, i64),
    Parameter(usize),
    /// The result of an `alloca`.
    Local(&'a str),
}

/// Memory that a pointer may point to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Origin<'a> {
    object: MemoryObject<'a>,
    /// If set, it is the memory reachable through pointers in `object`, such as a descriptor's data.
    is_indirect: bool,
}

type Origins<'a> = BTreeSet<Origin<'a>>;
type ModRefSummary<'a> = BTreeMap<Origin<'a>, ModRef>;

/// The points-to sets of one function.
struct PointsToAnalysis<'m, 'a> {
    module: &'m Module<'a>,
    function: &'m Function<'a>,
    /// By SSA value.
    origins: HashMap<&'a str, Origins<'a>>,
    /// For each local that can hold pointers, the origins of the pointers stored in it.
    local_contents: HashMap<&'a str, Origins<'a>>,
}

/// Sets the `effects` of every routine.
pub fn compute_side_effects(program: &mut FortranProgram, modules: &[Module]) {
    // In the same order as `program.routines`.
    let mut analyses = Vec::new();
    for module in modules {
        let routines = module
            .defined_functions()
            .filter(|function| program.find_routine_by_symbol(function.symbol).is_some());
        analyses.extend(routines.map(|function| PointsToAnalysis::from_function(module, function)));
    }
    let callees: Vec<_> = analyses.iter().map(|analysis| analysis.find_callees(program)).collect();

    let mut summaries = vec![ModRefSummary::new(); analyses.len()];
    let mut worklist: BTreeSet<usize> = (0..analyses.len()).collect();
    while let Some(index) = worklist.pop_last() {
        let summary = analyses[index].summarize_accesses(program, &summaries);
        if summary != summaries[index] {
            summaries[index] = summary;
            worklist.extend((0..analyses.len()).filter(|&caller| callees[caller].contains(&index)));
        }
    }

    for (index, callees) in callees.into_iter().enumerate() {
        program.routines[index].effects = SideEffects {
            variables: list_accessed_variables(program, index, &summaries[index]),
            written_parameters: list_written_parameters(&summaries[index]),
            callees,
            first_io_statement: analyses[index].find_io_statement(program, index),
        };
    }
}

fn list_written_parameters(summary: &ModRefSummary) -> BTreeSet<usize> {
    let parameters = summary.iter().filter_map(|(origin, access)| match origin.object {
        MemoryObject::Parameter(index) if access.writes => Some(index),
        _ => None,
    });
    parameters.collect()
}

fn list_accessed_variables(
    program: &FortranProgram,
    routine_index: usize,
    summary: &ModRefSummary,
) -> BTreeMap<usize, ModRef> {
    let mut variables = BTreeMap::<usize, ModRef>::new();
    for (&origin, &access) in summary {
        let MemoryObject::Global(symbol, offset) = origin.object else { continue };
        let is_data_write_only = summary.get(&Origin::indirect(origin.object)) == Some(&WRITE);
        for index in program.find_variables_at(symbol, offset, routine_index) {
            // Reading a descriptor only in order to write its data does not count as a read.
            let is_descriptor =
                !program.variables[index].declaration.is_direct() && !origin.is_indirect;
            let reads = access.reads && !(is_descriptor && is_data_write_only);
            variables.entry(index).or_default().merge(ModRef { reads, ..access });
        }
    }
    variables
}

impl<'a> Origin<'a> {
    fn direct(object: MemoryObject<'a>) -> Self {
        Origin { object, is_indirect: false }
    }

    fn indirect(object: MemoryObject<'a>) -> Self {
        Origin { object, is_indirect: true }
    }
}

/// Adds `additions` to `origins`, and returns whether that changed it.
fn merge_origins<'a>(origins: &mut Origins<'a>, additions: &Origins<'a>) -> bool {
    let previous_count = origins.len();
    origins.extend(additions);
    origins.len() > previous_count
}

impl<'m, 'a> PointsToAnalysis<'m, 'a> {
    fn from_function(module: &'m Module<'a>, function: &'m Function<'a>) -> Self {
        let mut analysis =
            Self { module, function, origins: HashMap::new(), local_contents: HashMap::new() };
        for (index, parameter) in function.parameters.iter().enumerate() {
            if get_operand_type(parameter) == "ptr" {
                let origin = Origin::direct(MemoryObject::Parameter(index));
                analysis.origins.insert(get_operand_value(parameter), [origin].into());
            }
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for instruction in function.instructions() {
                has_changed |= analysis.propagate(instruction);
            }
        }
        analysis
    }

    /// Applies one instruction's transfer function, and returns whether a points-to set grew.
    fn propagate(&mut self, instruction: &Instruction<'a>) -> bool {
        let Instruction { result, opcode, operands, .. } = instruction;
        let may_contain_pointers = || operands[0].contains("ptr") || operands[0].starts_with('%');
        let get_operand_origins = |index| self.get_origins(instruction.operand_value(index));
        let copies_pointers = instruction.copies_memory()
            || instruction.callee_or_predicate.starts_with("@_FortranAPointerAssociate");
        let origins = match *opcode {
            "store" if may_contain_pointers() => {
                let (stored, destination) = (get_operand_origins(0), get_operand_origins(1));
                return self.record_store(&destination, &stored);
            }
            "call" if copies_pointers => {
                let stored = self.dereference(&get_operand_origins(1));
                let destination = get_operand_origins(0);
                return self.record_store(&destination, &stored);
            }
            "load" if may_contain_pointers() => self.dereference(&get_operand_origins(1)),
            "getelementptr" => get_operand_origins(1),
            "insertvalue" | "extractvalue" | "select" | "phi" => {
                let inputs = instruction.input_values().into_iter();
                inputs.flat_map(|input| self.get_origins(input)).collect()
            }
            "alloca" => {
                if may_contain_pointers() {
                    self.local_contents.entry(result).or_default();
                }
                [Origin::direct(MemoryObject::Local(result))].into()
            }
            _ => return false,
        };
        merge_origins(self.origins.entry(result).or_default(), &origins)
    }

    /// Adds `stored` to the contents of each local in `destination`. Returns whether any grew.
    fn record_store(&mut self, destination: &Origins<'a>, stored: &Origins<'a>) -> bool {
        let mut has_changed = false;
        for origin in destination {
            if let MemoryObject::Local(local) = origin.object
                && let Some(contents) = self.local_contents.get_mut(local)
            {
                has_changed |= merge_origins(contents, stored);
            }
        }
        has_changed
    }

    fn get_origins(&self, value: &'a str) -> Origins<'a> {
        match parse_constant_address(value) {
            Some((symbol, offset)) => [Origin::direct(MemoryObject::Global(symbol, offset))].into(),
            None => self.origins.get(value).cloned().unwrap_or_default(),
        }
    }

    /// Returns the origins of a pointer that is loaded from one of `origins`.
    fn dereference(&self, origins: &Origins<'a>) -> Origins<'a> {
        let targets = origins.iter().flat_map(|origin| match origin.object {
            MemoryObject::Local(local) => {
                self.local_contents.get(local).cloned().unwrap_or_default()
            }
            object => [Origin::indirect(object)].into(),
        });
        targets.collect()
    }

    /// `summaries` holds the current summary of every routine.
    fn summarize_accesses(
        &self,
        program: &FortranProgram,
        summaries: &[ModRefSummary<'a>],
    ) -> ModRefSummary<'a> {
        let mut summary = ModRefSummary::new();
        for instruction in self.function.instructions() {
            let mut record_access = |operand_index: usize, is_indirect: bool, access: ModRef| {
                let Some(operand) = instruction.operands.get(operand_index) else { return };
                let origins = self.get_origins(get_operand_value(operand));
                for origin in if is_indirect { self.dereference(&origins) } else { origins } {
                    summary.entry(origin).or_default().merge(access);
                }
            };
            let callee = instruction.callee().unwrap_or_default();
            match (instruction.opcode, program.find_routine_by_symbol(callee)) {
                ("load", _) => record_access(1, false, READ),
                ("store", _) => record_access(1, false, WRITE),
                ("call", Some(callee_index)) => {
                    for (origin, &access) in &summaries[callee_index] {
                        if let MemoryObject::Parameter(index) = origin.object {
                            record_access(index, origin.is_indirect, access);
                        }
                    }
                }
                ("call", None) => {
                    let follows_pointers = !callee.starts_with("llvm.")
                        && !callee.starts_with("_FortranAPointerAssociate");
                    for index in 0..instruction.operands.len() {
                        let access = classify_external_access(callee, index);
                        record_access(index, false, access);
                        if follows_pointers {
                            record_access(index, true, access);
                        }
                    }
                }
                _ => {}
            }
        }
        summary
    }

    fn find_callees(&self, program: &FortranProgram) -> BTreeSet<usize> {
        let referenced_symbols = self.function.instructions().flat_map(|instruction| {
            let operands = instruction.operands.iter();
            let addresses = operands.filter_map(|operand| parse_constant_address(operand));
            addresses.map(|(symbol, _)| symbol).chain(instruction.callee())
        });
        referenced_symbols.filter_map(|symbol| program.find_routine_by_symbol(symbol)).collect()
    }

    /// Finds the first I/O statement on an external unit. flang lowers a statement to a call of
    /// `_FortranAioBegin…`, one `…Input…` or `…Output…` call per item, and `…EndIoStatement`.
    fn find_io_statement(
        &self,
        program: &FortranProgram,
        routine_index: usize,
    ) -> Option<IoStatement> {
        let callee_contains =
            |call: &Instruction, text: &str| call.callee_or_predicate.contains(text);
        let mut io_calls = self
            .function
            .instructions()
            .filter(|call| call.callee_or_predicate.starts_with("@_FortranAio"));
        let begin_call = io_calls
            .find(|call| callee_contains(call, "Begin") && !callee_contains(call, "Internal"))?;
        let item_calls = io_calls
            .take_while(|call| !callee_contains(call, "EndIo"))
            .filter(|call| callee_contains(call, "put") && !callee_contains(call, "Begin"));

        let definitions = self.function.index_definitions();
        let variables = item_calls.filter_map(|call| {
            let item = call.operand_value(1);
            let load = definitions.get(item).filter(|definition| definition.opcode == "load");
            let origins = self.get_origins(load.map_or(item, |load| load.operand_value(1)));
            origins
                .union(&self.dereference(&origins))
                .find_map(|origin| self.find_object_name(program, routine_index, origin.object))
        });
        Some(IoStatement {
            source_location: self.module.format_location(begin_call.location),
            variables: variables.collect(),
        })
    }

    fn find_object_name(
        &self,
        program: &FortranProgram,
        routine_index: usize,
        object: MemoryObject,
    ) -> Option<String> {
        Some(match object {
            MemoryObject::Local(local) => {
                let records = self.function.filter_by_opcode("#dbg_declare");
                let record = records.filter(|record| record.operand_value(0) == local).last()?;
                self.module.resolve_node(record.operands[1]).get_string("name")
            }
            MemoryObject::Parameter(index) => {
                program.routines[routine_index].parameters[index].name.clone()
            }
            MemoryObject::Global(symbol, offset) => {
                let index = *program.find_variables_at(symbol, offset, routine_index).first()?;
                program.variables[index].name.clone()
            }
        })
    }
}

/// Returns how an LLVM intrinsic, a function of flang's runtime or a library function accesses one
/// of its arguments.
fn classify_external_access(callee: &str, argument_index: usize) -> ModRef {
    /// Substrings of the names of functions that write their first argument.
    const WRITES_FIRST_ARGUMENT: [&str; 13] = [
        "Assign",
        "CopyOut",
        "Allocatable",
        "Pointer",
        "Random",
        "Initialize",
        "Destroy",
        "Direct",
        "InternalListOutput",
        "InternalFormattedOutput",
        "ArrayListOutput",
        "ArrayFormattedOutput",
        "llvm.mem",
    ];
    /// Substrings of the names of functions that write all their arguments.
    const WRITES_ALL_ARGUMENTS: [&str; 5] =
        ["ioInput", "MoveAlloc", "Get", "DateAndTime", "ioInquire"];
    let matches_any = |substrings: &[&str]| substrings.iter().any(|text| callee.contains(text));
    match callee {
        "free" => WRITE,
        _ if !callee.starts_with("_Fortran") && !callee.starts_with("llvm.") => READ_WRITE,
        _ if matches_any(&["IsAssociated", "CopyIn"]) => READ,
        _ if matches_any(&WRITES_ALL_ARGUMENTS) => WRITE,
        _ if argument_index == 0 && matches_any(&WRITES_FIRST_ARGUMENT) => WRITE,
        _ => READ,
    }
}
