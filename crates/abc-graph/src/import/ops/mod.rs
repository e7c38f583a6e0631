//! Lowers TensorFlow's ops to the IR. Each family of ops has a `find_lowering` table by op name.

mod arrays;
mod assertions;
mod context;
mod conv_pool;
mod elementwise;
mod lists;
mod matmul;
mod normalization;
mod reductions;
mod resizing;
mod shapes;
mod slicing;
mod transposed_conv;
mod window;

use anyhow::Result;

pub use context::OpContext;

use super::literal::Literal;
use super::value::{ImportedValue, ListElementTypes};
use context::{MultiResultFn, SingleResultFn};

pub enum Lowering {
    /// Forwards this many inputs unchanged, whether or not they are tensors.
    Forward(usize),
    SingleResult(SingleResultFn),
    MultiResult(MultiResultFn),
}

pub fn find_lowering(op: &str) -> Option<Lowering> {
    let tables = [
        elementwise::find_lowering,
        reductions::find_lowering,
        normalization::find_lowering,
        matmul::find_lowering,
        conv_pool::find_lowering,
        arrays::find_lowering,
        slicing::find_lowering,
        resizing::find_lowering,
    ];
    Some(match op {
        "Identity"
        | "StopGradient"
        | "PreventGradient"
        | "Snapshot"
        | "PlaceholderWithDefault"
        | "Enter"
        | "NextIteration"
        | "LoopCond" => Lowering::Forward(1),
        "TopKV2" => Lowering::MultiResult(reductions::lower_top_k),
        "IdentityN" => Lowering::Forward(usize::MAX),
        "NoOp" | "ControlTrigger" => Lowering::Forward(0),
        "Assert" => Lowering::MultiResult(assertions::lower_assert),
        "CheckNumerics" => Lowering::SingleResult(assertions::lower_check_numerics),
        "EnsureShape" => Lowering::MultiResult(assertions::lower_ensure_shape),
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => {
            Lowering::MultiResult(normalization::lower_batch_norm)
        }
        "Const" => Lowering::MultiResult(|context, _| {
            Ok(vec![match context.node.get::<Option<Literal>>("value")? {
                Some(literal) => ImportedValue::Tensor(literal.into_expr(context.builder)?),
                None => ImportedValue::Opaque,
            }])
        }),
        // Intermediate values that a branch saves for its gradient. Inference never reads them.
        "OptionalFromValue" | "OptionalNone" | "FakeParam" => {
            Lowering::MultiResult(|_, _| Ok(vec![ImportedValue::Opaque]))
        }
        _ => match tables.iter().find_map(|find_in_table| find_in_table(op)) {
            Some(lower) => Lowering::SingleResult(lower),
            None => Lowering::MultiResult(
                slicing::find_multi_result_lowering(op).or_else(|| lists::find_lowering(op))?,
            ),
        },
    })
}

impl Lowering {
    /// Returns `None` if the outputs are unknown because an input is.
    pub fn apply<'a>(
        self,
        context: OpContext<'_, 'a>,
        list_types: &mut ListElementTypes,
    ) -> Result<Option<Vec<ImportedValue<'a>>>> {
        Ok(Some(match self {
            Lowering::Forward(count) => context.inputs.into_iter().take(count).collect(),
            _ if context.inputs.iter().any(ImportedValue::is_unknown) => {
                return Ok(None);
            }
            Lowering::SingleResult(lower) => vec![ImportedValue::Tensor(lower(&context)?)],
            Lowering::MultiResult(lower) => lower(&context, list_types)?,
        }))
    }
}
