//! The entry function of a library that is built from the `linalg` module.

use super::syntax::{format_shaped_type, join_with_commas};
use super::{FunctionWriter, LinalgModule};
use crate::ir::StridedAccess;
use crate::{Graph, GraphIo, TensorType};

/// The function that the C runtime calls on every thread.
pub const ENTRY_SYMBOL: &str = "abc_entry";

/// An input or output buffer, cast to its shape.
struct BufferView {
    name: String,
    memref_type: String,
    tensor_type: String,
}

/// Calls the graph's function on one-dimensional memrefs. This signature has no tensors, so no
/// bufferization in the user's pipeline can change it.
pub fn emit_entry_wrapper(graph: &Graph) -> String {
    let parameters = join_with_commas(
        graph
            .list_ios()
            .enumerate()
            .map(|(index, io)| format!("%io{index}: {}", format_flat_type(&io.ty))),
    );
    let mut writer = FunctionWriter::new(format!(
        "func.func @{ENTRY_SYMBOL}({parameters}) attributes {{llvm.emit_c_interface}}"
    ));
    let views: Vec<_> =
        graph.list_ios().enumerate().map(|(index, io)| emit_view(&mut writer, index, io)).collect();
    let (inputs, outputs) = views.split_at(graph.inputs.len());
    let arguments =
        join_with_commas(inputs.iter().map(|BufferView { name, memref_type, tensor_type }| {
            writer.emit_pure_op(format!(
                "bufferization.to_tensor {name} restrict : {memref_type} to {tensor_type}"
            ))
        }));
    let [input_types, output_types] =
        [inputs, outputs].map(|views| join_with_commas(views.iter().map(|view| &view.tensor_type)));
    let results = writer.create_names(outputs.len());
    writer.emit_op(format!(
        "{} = call @{}({arguments}) : ({input_types}) -> ({output_types})",
        join_with_commas(&results),
        LinalgModule::FUNCTION_NAME
    ));
    for (result, BufferView { name, memref_type, tensor_type }) in results.iter().zip(outputs) {
        writer.emit_op(format!(
            "bufferization.materialize_in_destination {result} in writable {name} : ({tensor_type}, {memref_type}) -> ()"
        ));
    }
    writer.emit_op("return");
    writer.finish()
}

fn format_flat_type(ty: &TensorType) -> String {
    format_shaped_type("memref", &TensorType { shape: vec![ty.element_count()], ..*ty })
}

fn emit_view(
    writer: &mut FunctionWriter,
    index: usize,
    GraphIo { ty, .. }: &GraphIo,
) -> BufferView {
    let strides = StridedAccess::contiguous(&ty.shape).strides;
    let layout = format!("offset: [0], sizes: {:?}, strides: {strides:?}", ty.shape);
    let memref_type = format_shaped_type("memref", ty);
    let name = writer.emit_pure_op(format!(
        "memref.reinterpret_cast %io{index} to {layout} : {} to {memref_type}",
        format_flat_type(ty)
    ));
    BufferView { name, memref_type, tensor_type: format_shaped_type("tensor", ty) }
}
