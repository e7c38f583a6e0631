//! The device buffers, which are the kernel's parameters.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::c::{format_c_bound, to_c_identifier};
use crate::cuda::accesses::SharedObject;
use crate::cuda::dependence::{SharingMode, SharingPlan};
use crate::cuda::partition::TransferRegion;
use crate::cuda::routine::KernelRoutine;
use crate::program::ElementType;

/// The kernel and launcher templates refer to these fields by name.
#[derive(Default, Serialize)]
pub struct DeviceBuffer {
    /// The Fortran name, for messages.
    name: String,
    /// The name of the kernel's parameter. It ends in an underscore, and prefixes related names.
    pub identifier: String,
    c_type: &'static str,
    numpy_type: &'static str,
    /// A C expression for the address of the data in host memory.
    host_address: String,
    /// A C expression for the size in bytes.
    size: String,
    is_written: bool,
    reduction_operator: Option<String>,
    /// For a per-item argument, the size of each item's part.
    per_item_size: Option<i64>,
    /// For a last-private variable, the size of each thread's copy.
    private_size: Option<i64>,
    /// For a run-time checked array, the index of the buffer that records each element's owner.
    pub owner_table: Option<usize>,
}

/// Returns the parameter's C name. A trailing underscore avoids conflicts with the launcher's
/// names.
pub fn format_c_parameter_name(kernel: &KernelRoutine, parameter_index: usize) -> String {
    to_c_identifier(&kernel.routine.format_parameter_name(parameter_index)) + "_"
}

/// Returns one buffer per region of `plan`, then one per value parameter, and then the owner tables.
pub fn create_buffers(kernel: &KernelRoutine, plan: &SharingPlan) -> Result<Vec<DeviceBuffer>> {
    let mut buffers = Vec::new();
    for (region, mode) in &plan.regions {
        buffers.push(create_region_buffer(kernel, region, *mode)?);
    }
    buffers.extend(kernel.list_value_parameters().map(|index| create_value_buffer(kernel, index)));
    for (index, (_, mode)) in plan.regions.iter().enumerate() {
        if let SharingMode::RuntimeChecked { granularity } = *mode {
            buffers[index].owner_table = Some(buffers.len());
            buffers.push(create_owner_table(&buffers[index], granularity));
        }
    }
    let mut identifiers = BTreeSet::new();
    for buffer in &mut buffers {
        while !identifiers.insert(buffer.identifier.clone()) {
            buffer.identifier.push_str("2_");
        }
    }
    Ok(buffers)
}

fn create_value_buffer(kernel: &KernelRoutine, parameter_index: usize) -> DeviceBuffer {
    let identifier = format_c_parameter_name(kernel, parameter_index);
    DeviceBuffer {
        name: kernel.routine.format_parameter_name(parameter_index),
        c_type: "u8",
        numpy_type: "u1",
        host_address: format!("(char *)&{identifier}"),
        size: format!("sizeof {identifier}"),
        identifier,
        ..DeviceBuffer::default()
    }
}

fn create_owner_table(checked_buffer: &DeviceBuffer, granularity: u64) -> DeviceBuffer {
    let size = format!("4 * (({}) / {granularity} + 1)", checked_buffer.size);
    DeviceBuffer {
        name: format!("owners of {}", checked_buffer.name),
        identifier: format!("{}owners_", checked_buffer.identifier),
        c_type: "i32",
        numpy_type: "i4",
        host_address: format!("abc::allocate_owner_table({size})"),
        size,
        is_written: true,
        ..DeviceBuffer::default()
    }
}

/// Returns the buffer's element type in C and in NumPy. Data of any other type is passed as bytes.
fn select_element_type(region: &TransferRegion, mode: SharingMode) -> (&'static str, &'static str) {
    use SharingMode::*;
    let c_type = match (mode, region.element_type) {
        (Reduction { c_type, .. }, _) => c_type,
        (AssumedDisjoint | ConstantStore | LastPrivate, _) => "u8",
        (_, ElementType::Integer(4)) => "i32",
        (_, ElementType::Integer(8)) => "i64",
        (_, ElementType::Real(4)) => "float",
        (_, ElementType::Real(8)) => "double",
        _ => "u8",
    };
    let numpy_type = match c_type {
        "i32" => "i4",
        "i64" => "i8",
        "float" => "f4",
        "double" => "f8",
        _ => "u1",
    };
    (c_type, numpy_type)
}

fn create_region_buffer(
    kernel: &KernelRoutine,
    region: &TransferRegion,
    mode: SharingMode,
) -> Result<DeviceBuffer> {
    let TransferRegion { name, object, offset, .. } = region;
    let per_item_size = region.is_per_item.then(|| {
        region
            .constant_size()
            .with_context(|| format!("the per-item argument {name} must have a constant size"))
    });
    let per_item_size = per_item_size.transpose()?;
    let size = match (per_item_size, &region.size, object) {
        (Some(item_size), ..) => format!("((i64)*last - *first + 1) * {item_size}"),
        (_, None, SharedObject::DescriptorTarget(parent, descriptor_offset)) => {
            let descriptor = format_host_address(kernel, name, parent, *descriptor_offset);
            format!("abc::compute_span(\"{name}\", {descriptor})")
        }
        (_, size, _) => {
            let size = size.as_ref().with_context(|| format!("the size of {name} is unknown"))?;
            format_c_bound(size, Some(kernel.routine), &|index| {
                format_c_parameter_name(kernel, index)
            })
        }
    };
    let (c_type, numpy_type) = select_element_type(region, mode);
    Ok(DeviceBuffer {
        name: name.clone(),
        identifier: to_c_identifier(name) + if region.is_descriptor { "_descriptor_" } else { "_" },
        c_type,
        numpy_type,
        host_address: if region.is_linkable {
            format_host_address(kernel, name, object, *offset)
        } else {
            "nullptr".to_owned()
        },
        size,
        is_written: mode != SharingMode::ReadOnly && region.is_linkable,
        reduction_operator: match mode {
            SharingMode::Reduction { operator, .. } => Some(operator.format_c_name()),
            _ => None,
        },
        per_item_size,
        private_size: region.constant_size().filter(|_| mode == SharingMode::LastPrivate),
        owner_table: None,
    })
}

/// Returns a `char *` expression. `name` is for the launcher's error messages.
fn format_host_address(
    kernel: &KernelRoutine,
    name: &str,
    object: &SharedObject,
    offset: i64,
) -> String {
    let base = match object {
        SharedObject::Parameter(index) => {
            format!("(char *){}", format_c_parameter_name(kernel, *index))
        }
        SharedObject::Global(symbol) => to_c_identifier(symbol),
        SharedObject::DescriptorTarget(parent, descriptor_offset) => {
            let descriptor = format_host_address(kernel, name, parent, *descriptor_offset);
            format!("abc::get_base_address(\"{name}\", {descriptor})")
        }
    };
    if offset == 0 { base } else { format!("{base} + {offset}") }
}
