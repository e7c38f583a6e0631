//! Typed access to a node's attributes. Callers pass TensorFlow's default for an omitted attribute.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};

use super::proto::attribute::Value;
use super::proto::{self, DataType, NodeDef};
use crate::DType;

/// The attributes of the supported ops, as of TensorFlow 2.22. Each is implemented, is implied by the
/// input types, or does not affect the result. The same holds for names that start with `T` or `_`.
const KNOWN_ATTRIBUTES: &str = "DstT Index N SrcT U adj_x adj_y align_corners alpha axis \
    bad_indices_policy batch_dims begin_mask beta bias binary_output block_size boundaries \
    clear_after_read data_format depth_radius dilations dtype dynamic_size element_dtype \
    element_shape ellipsis_mask end_mask epsilon equation exclusive explicit_paddings \
    exponential_avg_factor frame_name grad_a grad_b grad_x grad_y half_pixel_centers \
    identical_element_shapes incompatible_shape_error index_type is_constant is_training keep_dims \
    ksize ksizes message mode new_axis_mask num num_elements num_split out_type output_type padding \
    parallel_iterations rates resize_if_index_out_of_bounds reverse shape shape_type \
    shrink_axis_mask sorted squeeze_dims strides summarize tensor_array_name transpose_a \
    transpose_b use_cudnn_on_gpu validate_indices value";

static KNOWN_ATTRIBUTE_SET: LazyLock<HashSet<&str>> =
    LazyLock::new(|| KNOWN_ATTRIBUTES.split(' ').collect());

/// `None` for an unknown rank. Otherwise each axis has its length, or `None` if that is unknown.
pub type PartialShape = Option<Vec<Option<usize>>>;

/// Whether the static `shape` is an instance of `partial_shape`.
pub fn is_shape_compatible(partial_shape: &PartialShape, shape: &[usize]) -> bool {
    partial_shape.as_ref().is_none_or(|lengths| {
        lengths.len() == shape.len()
            && lengths
                .iter()
                .zip(shape)
                .all(|(expected, &actual)| expected.is_none_or(|length| length == actual))
    })
}

pub trait Attribute: Sized {
    /// `None` if `value` has another type.
    fn from_value(value: &Value) -> Option<Result<Self>>;
}

macro_rules! impl_attributes {
    ($($type:ty: $pattern:pat => $value:expr;)*) => {$(
        impl Attribute for $type {
            fn from_value(value: &Value) -> Option<Result<Self>> {
                if let $pattern = value { Some($value) } else { None }
            }
        }
    )*};
}

impl_attributes! {
    bool: Value::B(value) => Ok(*value);
    i64: Value::I(value) => Ok(*value);
    f64: Value::F(value) => Ok((*value).into());
    String: Value::S(bytes) => Ok(String::from_utf8_lossy(bytes).into());
    Vec<i64>: Value::List(list) => Ok(list.i.clone());
    Vec<f64>: Value::List(list) => Ok(list.f.iter().map(|&value| value.into()).collect());
    DType: Value::Type(code) => parse_dtype(*code);
    PartialShape: Value::Shape(shape) => Ok(parse_shape(shape));
    proto::Callee: Value::Func(callee) => Ok(callee.clone());
    Vec<proto::Callee>: Value::List(list) => Ok(list.func.clone());
}

impl NodeDef {
    /// Rejects an attribute from a newer TensorFlow, because it might change the op's result.
    pub fn check_attribute_names(&self) -> Result<()> {
        let is_known =
            |name: &str| name.starts_with(['T', '_']) || KNOWN_ATTRIBUTE_SET.contains(name);
        match self.attr.keys().filter(|name| !is_known(name)).min() {
            Some(name) => bail!("the attribute {name} is not supported"),
            None => Ok(()),
        }
    }

    pub fn get_optional<T: Attribute>(&self, name: &str) -> Result<Option<T>> {
        let read = |value| {
            T::from_value(value).with_context(|| {
                format!("the attribute {name} does not have the type that the op defines for it")
            })?
        };
        self.attr.get(name).and_then(|attribute| attribute.value.as_ref()).map(read).transpose()
    }

    pub fn get<T: Attribute>(&self, name: &str) -> Result<T> {
        self.get_optional(name)?.with_context(|| format!("the attribute {name} is missing"))
    }

    pub fn get_or<T: Attribute>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get_optional(name)?.unwrap_or(default))
    }

    /// A bool attribute whose default is false.
    pub fn get_flag(&self, name: &str) -> Result<bool> {
        self.get_or(name, false)
    }
}

pub fn parse_dtype(code: i32) -> Result<DType> {
    Ok(match DataType::try_from(code) {
        Ok(DataType::DtFloat) => DType::Float32,
        Ok(DataType::DtDouble) => DType::Float64,
        Ok(DataType::DtInt8) => DType::Int8,
        Ok(DataType::DtInt16) => DType::Int16,
        Ok(DataType::DtInt32) => DType::Int32,
        Ok(DataType::DtInt64) => DType::Int64,
        Ok(DataType::DtUint8) => DType::Uint8,
        Ok(DataType::DtUint16) => DType::Uint16,
        Ok(DataType::DtBool) => DType::Bool,
        Ok(other) => bail!("the dtype {} is not supported", other.as_str_name()),
        Err(_) => bail!("the dtype code {code} is not supported"),
    })
}

pub fn parse_shape(shape: &proto::Shape) -> PartialShape {
    (!shape.unknown_rank)
        .then(|| shape.dim.iter().map(|dimension| dimension.size.try_into().ok()).collect())
}
