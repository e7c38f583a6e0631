//! TensorList and TensorArray ops. A list is one tensor with its elements stacked along the first
//! axis. For a TensorArray, the `flow` value carries that tensor, and the handle is opaque.

use anyhow::{Context, Result, ensure};

use super::context::{MultiResultFn, OpContext};
use super::shapes::to_length;
use super::slicing::MAX_SLICE_COUNT;
use crate::import::attributes::PartialShape;
use crate::import::value::{ImportedValue, ListElementTypes};
use crate::ir::Expr;
use crate::{DType, Scalar, TensorType};

const DYNAMIC_SIZE_ERROR: &str = "the list can grow, but shapes must be static. Create the TensorArray with a fixed size and without dynamic_size";

pub fn find_lowering(op: &str) -> Option<MultiResultFn> {
    Some(match op {
        "TensorListReserve" => |context, list_types| {
            // A scalar `element_shape` means an unknown rank.
            let shape = context
                .get_lengths(0)
                .ok()
                .filter(|_| context.get_input(0).is_ok_and(|shape| shape.rank() == 1));
            Ok(vec![reserve_list(
                context,
                list_types,
                "element_dtype",
                shape,
                context.get_integer(1)?,
            )?])
        },
        "TensorArrayV3" => |context, list_types| {
            ensure!(!context.node.get_flag("dynamic_size")?, DYNAMIC_SIZE_ERROR);
            let shape = context
                .node
                .get_or::<PartialShape>("element_shape", None)?
                .and_then(|lengths| lengths.into_iter().collect());
            Ok(vec![
                ImportedValue::Opaque,
                reserve_list(context, list_types, "dtype", shape, context.get_integer(0)?)?,
            ])
        },
        "TensorListFromTensor" => |context, _| to_results(context.get_input(0)?),
        "TensorListStack" => |context, _| {
            let (list, expected) =
                (context.get_input(0)?, context.node.get_or("num_elements", -1i64)?);
            let length = get_list_length(list)?;
            let is_valid = context.create_bool(expected == -1 || expected == length as i64);
            context.require(
                is_valid,
                &format!("num_elements is {expected}, but the list has {length}"),
            )?;
            to_results(list)
        },
        "TensorListGetItem" | "TensorListGather" => |context, _| lower_read(context, 0),
        "TensorArrayReadV3" | "TensorArrayGatherV3" => |context, _| lower_read(context, 2),
        "TensorListSetItem" => |context, list_types| {
            ensure!(!context.node.get_flag("resize_if_index_out_of_bounds")?, DYNAMIC_SIZE_ERROR);
            lower_write(context, list_types, 0)
        },
        "TensorArrayWriteV3" => |context, list_types| lower_write(context, list_types, 3),
        "TensorArrayScatterV3" => lower_scatter,
        "TensorListLength" => |context, _| lower_length(context, 0),
        "TensorArraySizeV3" => |context, _| lower_length(context, 1),
        "TensorArrayCloseV3" => |_, _| Ok(Vec::new()),
        _ => return None,
    })
}

fn get_list_length(list: Expr) -> Result<usize> {
    list.shape().first().copied().context("expected a list, got a scalar")
}

fn update_list<'a>(
    context: &OpContext<'_, 'a>,
    list: Expr<'a>,
    index: Expr<'a>,
    value: Expr<'a>,
) -> Result<Expr<'a>> {
    context.require_indices(index, get_list_length(list)?)?;
    list.update_slice(index, value)
}

fn to_results(result: Expr) -> Result<Vec<ImportedValue>> {
    Ok(vec![ImportedValue::Tensor(result)])
}

fn create_zero_list<'a>(
    context: &OpContext<'_, 'a>,
    element_type: &TensorType,
    length: usize,
) -> Result<Expr<'a>> {
    context
        .builder
        .add_scalar(element_type.dtype, Scalar::Integer(0))
        .broadcast(&[&[length], &element_type.shape[..]].concat())
}

fn reserve_list<'a>(
    context: &OpContext<'_, 'a>,
    list_types: &ListElementTypes,
    dtype_attribute: &str,
    shape: Option<Vec<usize>>,
    length: i64,
) -> Result<ImportedValue<'a>> {
    let declared_type = shape
        .map(|shape| TensorType::new(context.node.get(dtype_attribute)?, &shape))
        .transpose()?;
    Ok(match declared_type.as_ref().or(list_types.get(context.name)) {
        Some(element_type) => {
            ImportedValue::Tensor(create_zero_list(context, element_type, to_length(length)?)?)
        }
        None => ImportedValue::UnshapedList(context.name.into(), to_length(length)?),
    })
}

/// The list at `list_input`. If its element type was unknown, records `element_type` for it.
fn get_shaped_list<'a>(
    context: &OpContext<'_, 'a>,
    list_types: &mut ListElementTypes,
    list_input: usize,
    element_type: TensorType,
) -> Result<Expr<'a>> {
    match context.get_value(list_input)? {
        ImportedValue::UnshapedList(creator_name, length) => create_zero_list(
            context,
            list_types.entry(creator_name.to_string()).or_insert(element_type),
            *length,
        ),
        list => list.as_tensor(),
    }
}

fn lower_read<'a>(
    context: &OpContext<'_, 'a>,
    list_input: usize,
) -> Result<Vec<ImportedValue<'a>>> {
    let list = context.get_input(list_input)?;
    context.require_indices(context.get_input(1)?, get_list_length(list)?)?;
    to_results(list.gather(0, context.get_input(1)?, 0)?)
}

fn lower_write<'a>(
    context: &OpContext<'_, 'a>,
    list_types: &mut ListElementTypes,
    list_input: usize,
) -> Result<Vec<ImportedValue<'a>>> {
    let value = context.get_input(2)?;
    to_results(update_list(
        context,
        get_shaped_list(context, list_types, list_input, value.ty())?,
        context.get_input(1)?,
        value,
    )?)
}

fn lower_scatter<'a>(
    context: &OpContext<'_, 'a>,
    list_types: &mut ListElementTypes,
) -> Result<Vec<ImportedValue<'a>>> {
    let ([indices, elements], constant_indices) =
        ([context.get_input(1)?, context.get_input(2)?], context.get_integers(1).ok());
    let shape =
        elements.shape().get(1..).context("the scattered value must not be a scalar")?.to_vec();
    let list = get_shaped_list(context, list_types, 3, TensorType::new(elements.dtype(), &shape)?)?;
    if list.ty() == elements.ty()
        && constant_indices.is_some_and(|constant_indices| {
            constant_indices.into_iter().eq(0..elements.shape()[0] as i64)
        })
    {
        return to_results(elements);
    }
    ensure!(
        elements.shape()[0] <= MAX_SLICE_COUNT,
        "scattering {} elements exceeds the limit of {MAX_SLICE_COUNT}",
        elements.shape()[0]
    );
    let write_element = |list: Expr<'a>, index| {
        update_list(
            context,
            list,
            indices.extract_element(index)?,
            elements.slice(0, index, 1)?.reshape(&shape)?,
        )
    };
    to_results((0..elements.shape()[0]).try_fold(list, write_element)?)
}

fn lower_length<'a>(
    context: &OpContext<'_, 'a>,
    list_input: usize,
) -> Result<Vec<ImportedValue<'a>>> {
    let length = match context.get_value(list_input)? {
        ImportedValue::UnshapedList(_, length) => *length,
        list => get_list_length(list.as_tensor()?)?,
    };
    to_results(context.builder.add_scalar(DType::Int32, Scalar::Integer(length as i64)))
}
