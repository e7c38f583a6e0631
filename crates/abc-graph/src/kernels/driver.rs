//! Emits the entry function, which every thread runs. It calls the kernels in program order, with a
//! barrier wherever a kernel's memory accesses may race with those of an earlier kernel.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::WeightSection;
use super::arena::Arena;
use super::buffers::{BufferId, BufferTable, Storage};
use super::emit::format_memref_type;
use super::kernel::{Instruction, Kernel};
use crate::Graph;
use crate::mlir::{ENTRY_SYMBOL, FunctionWriter, join_with_commas};

/// After this many accesses a barrier is inserted, which bounds the quadratic conflict check.
const MAX_PENDING_ACCESSES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Instrumentation {
    Off,
    /// After each kernel, the threads synchronize and the elapsed time is added to its class's total.
    KernelTimers,
}

/// An instruction, and for a `Call` the function that was emitted for its kernel.
pub struct ScheduledInstruction {
    pub instruction: Instruction,
    pub symbol: String,
    pub is_threaded: bool,
    /// The kernel class that its time is attributed to.
    pub class_index: usize,
}

struct BufferAccess {
    buffer: BufferId,
    bytes: Range<usize>,
    is_write: bool,
    is_threaded: bool,
}

impl BufferAccess {
    /// Two writes to the same buffer do not conflict, because they write disjoint slices of it.
    fn conflicts_with(&self, other: &BufferAccess) -> bool {
        let overlaps = self.bytes.start < other.bytes.end && other.bytes.start < self.bytes.end;
        let conflicts = if self.buffer == other.buffer {
            self.is_write != other.is_write
        } else {
            self.is_write || other.is_write
        };
        overlaps && conflicts && (self.is_threaded || other.is_threaded)
    }
}

struct DriverEmitter<'a> {
    buffers: &'a BufferTable,
    arena: Arena,
    weight_offsets: HashMap<BufferId, usize>,
    weights: WeightSection,
    writer: FunctionWriter,
    declarations: BTreeSet<String>,
    /// The accesses since the last barrier.
    pending_accesses: Vec<BufferAccess>,
}

pub struct EmittedDriver {
    pub text: String,
    pub arena_size: usize,
    pub weights: WeightSection,
}

pub fn emit_driver(
    graph: &Graph,
    instructions: &[ScheduledInstruction],
    buffers: &BufferTable,
    instrumentation: Instrumentation,
) -> EmittedDriver {
    let mut driver = DriverEmitter::new(graph, instructions, buffers);
    for scheduled in instructions {
        match &scheduled.instruction {
            Instruction::Call(kernel) => driver.emit_call(kernel, scheduled, instrumentation),
            Instruction::If(buffer) => {
                let condition = driver.emit_condition(*buffer);
                driver.writer.open_region(format!("scf.if {condition}"));
            }
            Instruction::Else => {
                driver.emit_barrier();
                driver.writer.open_next_region("else");
            }
            Instruction::While => {
                driver.emit_barrier();
                driver.writer.open_region("scf.while : () -> ()");
            }
            Instruction::Do(buffer) => {
                let condition = driver.emit_condition(*buffer);
                driver.writer.emit_op(format!("scf.condition({condition})"));
                driver.writer.open_next_region("do");
            }
            Instruction::End => {
                driver.emit_barrier();
                driver.writer.emit_op("scf.yield");
                driver.writer.close_region("");
            }
        }
    }
    driver.writer.emit_op("return");
    let text = driver.declarations.into_iter().chain([driver.writer.finish()]).collect();
    EmittedDriver { text, arena_size: driver.arena.size, weights: driver.weights }
}

impl<'a> DriverEmitter<'a> {
    fn new(
        graph: &Graph,
        instructions: &[ScheduledInstruction],
        buffers: &'a BufferTable,
    ) -> DriverEmitter<'a> {
        let arena = Arena::from_instructions(
            instructions.iter().map(|scheduled| &scheduled.instruction),
            buffers,
        );
        let (mut weight_offsets, mut weights) = (HashMap::new(), WeightSection::default());
        for scheduled in instructions {
            let Instruction::Call(kernel) = &scheduled.instruction else { continue };
            for (buffer, tensor) in kernel
                .list_buffers()
                .into_iter()
                .filter_map(|buffer| Some((buffer, buffers.get_constant(buffer)?)))
            {
                weight_offsets.entry(buffer).or_insert_with(|| weights.add(tensor.clone()));
            }
        }
        let memory_parameters =
            format!("%arena: memref<{}xi8>, %weights: memref<{}xi8>", arena.size, weights.size());
        let io_parameters: String = graph
            .list_ios()
            .enumerate()
            .map(|(index, io)| format!(", %io{index}: memref<{}xi8>", io.ty.byte_size()))
            .collect();
        let writer = FunctionWriter::new(format!(
            "func.func @{ENTRY_SYMBOL}(%team: !llvm.ptr, %thread: index, %threads: index, {memory_parameters}{io_parameters})"
        ));
        // Both are defined in `native/runtime.c`. `abc_record_kernel_time` records a kernel's elapsed time.
        let declarations = [
            "func.func private @abc_barrier(!llvm.ptr)\n",
            "func.func private @abc_record_kernel_time(!llvm.ptr, index, index)\n",
        ]
        .map(String::from)
        .into();
        DriverEmitter {
            buffers,
            arena,
            weight_offsets,
            weights,
            writer,
            declarations,
            pending_accesses: Vec::new(),
        }
    }

    fn emit_view(&mut self, buffer: BufferId) -> String {
        let ty = self.buffers.ty(buffer);
        let (base, size, offset) = match self.buffers.storage(buffer) {
            Storage::Scratch => {
                ("%arena".to_owned(), self.arena.size, self.arena.ranges[&buffer].start)
            }
            Storage::Io(index) => (format!("%io{index}"), ty.byte_size(), 0),
            Storage::Constant(_) => {
                ("%weights".to_owned(), self.weights.size(), self.weight_offsets[&buffer])
            }
        };
        let offset = self.writer.emit_index_constant(offset as i64);
        self.writer.emit_pure_op(format!(
            "memref.view {base}[{offset}][] : memref<{size}xi8> to {}",
            format_memref_type(ty)
        ))
    }

    fn emit_barrier(&mut self) {
        if !std::mem::take(&mut self.pending_accesses).is_empty() {
            self.writer.emit_op("func.call @abc_barrier(%team) : (!llvm.ptr) -> ()");
        }
    }

    /// Emits a barrier if accesses to `buffers` conflict with pending ones. `buffers[0]` is written if
    /// `writes_first`, and all others are read.
    fn record_accesses(&mut self, buffers: &[BufferId], writes_first: bool, is_threaded: bool) {
        let create_access = |(index, &buffer): (usize, &BufferId)| {
            // Only arena buffers can race: constants and inputs are never written, and outputs never read.
            let bytes = self.arena.ranges.get(&buffer).cloned().unwrap_or_default();
            BufferAccess { buffer, bytes, is_write: writes_first && index == 0, is_threaded }
        };
        let accesses: Vec<BufferAccess> = buffers.iter().enumerate().map(create_access).collect();
        let has_conflict = accesses.iter().any(|access| {
            self.pending_accesses.iter().any(|pending| access.conflicts_with(pending))
        });
        if has_conflict || self.pending_accesses.len() > MAX_PENDING_ACCESSES {
            self.emit_barrier();
        }
        self.pending_accesses.extend(accesses);
    }

    /// Loads a branch condition. The barrier keeps it from being overwritten before all threads read it.
    fn emit_condition(&mut self, buffer: BufferId) -> String {
        self.record_accesses(&[buffer], false, true);
        let (view, zero, byte) =
            (self.emit_view(buffer), self.writer.emit_index_constant(0), self.writer.create_name());
        self.writer.emit_op(format!("{byte} = memref.load {view}[{zero}] : memref<1xi8>"));
        self.emit_barrier();
        self.writer.emit_pure_op(format!("arith.trunci {byte} : i8 to i1"))
    }

    fn emit_call(
        &mut self,
        kernel: &Kernel,
        scheduled: &ScheduledInstruction,
        instrumentation: Instrumentation,
    ) {
        let buffers = kernel.list_buffers();
        self.record_accesses(&buffers, true, scheduled.is_threaded);
        let views = join_with_commas(buffers.iter().map(|&buffer| self.emit_view(buffer)));
        let types = format!(
            "({}, index, index)",
            join_with_commas(
                buffers.iter().map(|&buffer| format_memref_type(self.buffers.ty(buffer)))
            )
        );
        self.declarations.insert(format!("func.func private @{}{types}\n", scheduled.symbol));
        self.writer.emit_op(format!(
            "func.call @{}({views}, %thread, %threads) : {types} -> ()",
            scheduled.symbol
        ));
        if instrumentation == Instrumentation::KernelTimers {
            let class_index = self.writer.emit_index_constant(scheduled.class_index as i64);
            self.writer.emit_op(format!(
                "func.call @abc_record_kernel_time(%team, %thread, {class_index}) : (!llvm.ptr, index, index) -> ()"
            ));
            self.pending_accesses.clear();
        } else if kernel.is_overwritten {
            self.emit_barrier();
        }
    }
}
