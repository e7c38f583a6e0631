//! Locates a call's arguments in memory, and attributes each captured byte to one of them.
//!
//! The size of `a(*)` is unknown, and legacy code indexes past its declared bounds. So an array that
//! is passed without a descriptor is captured to the end of the variable, heap allocation or stack
//! that contains it. The part beyond its declared size is its *overrun*.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::agent::{AgentCommand, AgentProcess};
use crate::build::compute_slot_offset;
use crate::memory::{
    ArrayView, Content, Descriptor, DescriptorTarget, Memory, decode_integer,
    dereference_descriptor,
};
use crate::program::{
    AddressBase, BoundExpr, BoundInput, Declaration, DerivedType, ElementType, FortranProgram,
    Routine,
};

#[derive(Serialize, Deserialize)]
pub struct Argument {
    pub parameter_index: usize,
    /// Includes the overrun.
    pub view: ArrayView,
    /// The number of elements within the declared bounds.
    pub declared_count: u64,
}

/// Evaluates a bound for the current call. It returns `None` for an unknown bound.
type BoundEvaluator<'a> = &'a dyn Fn(&Option<BoundExpr>) -> Option<i64>;

fn read_frame_slot(frame: &[u8], parameter_index: usize, size: u64) -> i64 {
    decode_integer(&frame[compute_slot_offset(parameter_index)..][..size as usize]) as i64
}

pub fn read_pointer_slot(frame: &[u8], parameter_index: usize) -> u64 {
    read_frame_slot(frame, parameter_index, 8) as u64
}

/// Returns the data arguments that are present and passed by reference.
pub fn locate_arguments(
    process: &mut AgentProcess,
    program: &FortranProgram,
    routine: &Routine,
    frame: &[u8],
    warnings: &mut BTreeSet<String>,
) -> Result<Vec<Argument>> {
    let derived_types = &program.derived_types;
    let mut arguments = Vec::new();
    for (parameter_index, parameter) in routine.parameters.iter().enumerate() {
        let (name, address) = (&parameter.name, read_pointer_slot(frame, parameter_index));
        let Some(declaration) = &parameter.declaration else { continue };
        let is_procedure = declaration.element_type == ElementType::Procedure
            && process.symbols().is_code(address);
        if !parameter.is_reference() || address == 0 || is_procedure {
            continue;
        }
        let object_end = match process.symbols().find_object_end(address) {
            Some(end) => end,
            None => process.query(AgentCommand::FindAllocationEnd, address)?,
        };
        let evaluate = |bound: &Option<BoundExpr>| {
            bound.as_ref()?.evaluate(&|input| read_bound_input(process, frame, input))
        };
        let (view, declared_count) = if declaration.is_direct() {
            let available_bytes = object_end.checked_sub(address);
            if available_bytes.is_none() && declaration.compute_size(derived_types).is_none() {
                warnings.insert(format!(
                    "The size of {name} in {routine} is unknown, so it is not captured."
                ));
            }
            create_direct_view(
                name,
                declaration,
                address,
                available_bytes,
                derived_types,
                &evaluate,
            )
        } else {
            (create_descriptor_view(process, name, declaration, address, &evaluate), 1)
        };
        arguments.push(Argument { parameter_index, view, declared_count });
    }
    Ok(arguments)
}

fn read_bound_input(memory: &dyn Memory, frame: &[u8], input: &BoundInput) -> Option<i64> {
    match input {
        BoundInput::Parameter { index, size } => Some(read_frame_slot(frame, *index, *size)),
        BoundInput::Load { base, offset, size } => {
            let base_address = match base {
                AddressBase::Parameter(index) => read_pointer_slot(frame, *index),
                AddressBase::Global(symbol) => memory.symbols().find_by_name(symbol)?.start,
            };
            let bytes = memory.read_bytes(base_address.wrapping_add_signed(*offset), *size).ok()?;
            Some(decode_integer(&bytes) as i64)
        }
    }
}

/// Returns the view including the overrun, and the declared number of elements. `available_bytes`
/// is the distance to the end of the containing object, if that is known.
fn create_direct_view(
    name: &str,
    declaration: &Declaration,
    address: u64,
    available_bytes: Option<u64>,
    derived_types: &[DerivedType],
    evaluate: BoundEvaluator,
) -> (ArrayView, u64) {
    let evaluate_extent = |bound| evaluate(bound).map(|extent| extent.max(0) as u64);
    let length =
        if declaration.is_character() { evaluate_extent(&declaration.length) } else { Some(1) };
    let element_size =
        declaration.element_type.size(derived_types).saturating_mul(length.unwrap_or(1));

    // The axes end at the first unknown extent.
    let mut bounds = Vec::new();
    let mut is_size_unknown = length.is_none();
    for dimension in &declaration.shape {
        let extent = evaluate_extent(&dimension.extent);
        bounds.push((evaluate(&dimension.lower).unwrap_or(1), extent.unwrap_or(0)));
        if extent.is_none() {
            is_size_unknown = true;
            break;
        }
    }
    if is_size_unknown && bounds.is_empty() {
        bounds.push((1, 0));
    }

    let content = Content::Values(declaration.element_type);
    let mut view = ArrayView::contiguous(name, content, address, element_size, &bounds);
    let available_count = available_bytes.map(|bytes| bytes / element_size.max(1));
    let declared_count = if is_size_unknown {
        0
    } else {
        view.element_count.min(available_count.unwrap_or(u64::MAX))
    };
    let has_empty_inner_axis = bounds.iter().rev().skip(1).any(|&(_, extent)| extent == 0);
    // The bytes after an array of known size must not be interpreted as pointers.
    let captures_overrun = !bounds.is_empty()
        && !has_empty_inner_axis
        && (is_size_unknown || !view.contains_pointers(derived_types));
    view.element_count = available_count.filter(|_| captures_overrun).unwrap_or(declared_count);
    (view, declared_count)
}

fn create_descriptor_view(
    memory: &dyn Memory,
    name: &str,
    declaration: &Declaration,
    address: u64,
    evaluate: BoundEvaluator,
) -> ArrayView {
    let mut declaration = declaration.clone();
    for dimension in &mut declaration.shape {
        dimension.lower = evaluate(&dimension.lower).map(BoundExpr::Constant);
    }
    // A result's descriptor is uninitialised on entry.
    let size = match Descriptor::read(memory, address).filter(|_| name != "result") {
        Some(descriptor) => descriptor.byte_size(),
        None => Descriptor::compute_size(declaration.shape.len(), declaration.has_addendum()),
    };
    ArrayView::scalar(name, Content::Descriptors(declaration), address, size)
}

/// The addresses of one argument, or of its descriptor's target.
struct ArgumentRange {
    parameter_index: usize,
    declared: Range<u64>,
    /// Includes the overrun.
    captured: Range<u64>,
    is_written: bool,
    /// If set, the range also contains elements that are not part of the argument.
    is_strided: bool,
}

/// Decides under which name to report a byte that several captured ranges contain.
pub struct ArgumentRanges(Vec<ArgumentRange>);

impl ArgumentRanges {
    pub fn new(
        memory: &dyn Memory,
        program: &FortranProgram,
        routine: &Routine,
        arguments: &[Argument],
    ) -> ArgumentRanges {
        let mut ranges = Vec::new();
        for &Argument { parameter_index, ref view, declared_count } in arguments {
            let is_written = routine.effects.written_parameters.contains(&parameter_index);
            ranges.push(ArgumentRange {
                parameter_index,
                declared: view.address..view.address + declared_count * view.element_size,
                captured: view.address_range(),
                is_written,
                is_strided: false,
            });
            if let DescriptorTarget::Values(target) =
                dereference_descriptor(memory, view, 0, &program.derived_types)
            {
                ranges.push(ArgumentRange {
                    parameter_index,
                    declared: target.address_range(),
                    captured: target.address_range(),
                    is_written,
                    is_strided: !target.is_contiguous(),
                });
            }
        }
        ArgumentRanges(ranges)
    }

    /// Whether a byte in an argument's overrun is reported under that argument. It is not if another
    /// argument declares it. Otherwise it belongs to the nearest preceding array, with priority for
    /// those that the routine writes.
    pub fn owns_overrun_byte(&self, parameter_index: usize, address: u64) -> bool {
        let containing = || self.0.iter().filter(|range| range.captured.contains(&address));
        let owner = containing().max_by_key(|range| (range.is_written, range.captured.start));
        containing().all(|range| !range.declared.contains(&address))
            && owner.is_some_and(|range| range.parameter_index == parameter_index)
    }

    /// Whether a byte of `global` is reported under an argument that aliases it.
    pub fn aliases_global(&self, global: &ArrayView, address: u64) -> bool {
        self.0.iter().filter(|range| !range.is_strided).any(|range| {
            range.declared.contains(&address)
                || range.captured.contains(&address)
                    && global.address_range().contains(&range.captured.start)
        })
    }
}
