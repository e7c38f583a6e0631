//! Emits a graph as one function on tensors, in the `linalg`, `tensor` and `scf` dialects.

use std::collections::HashMap;

use super::syntax::{
    format_affine_map, format_dtype, format_literal, format_location, format_shaped_type,
    join_with_commas,
};
use super::{FunctionWriter, TypedValue};
use crate::ir::{
    AffineExpr, AffineMap, BlockTree, GenericOp, Node, Op, ScalarOp, Statement, ValueId,
};
use crate::{DType, Graph, Tensor, TensorType};

/// A larger constant becomes a `memref.global` declaration, whose data is linked in separately.
const MAX_INLINE_ELEMENT_COUNT: usize = 64;

pub struct LinalgModule {
    /// The text of the module's functions and globals.
    pub body: String,
    /// The symbol and the data of each global.
    pub weights: Vec<(String, Tensor)>,
}

struct LinalgEmitter<'a> {
    graph: &'a Graph,
    writer: FunctionWriter,
    names: HashMap<ValueId, String>,
    module: LinalgModule,
}

impl LinalgModule {
    pub const FUNCTION_NAME: &str = "graph";

    pub fn from_graph(graph: &Graph) -> LinalgModule {
        let names: HashMap<ValueId, String> = graph
            .inputs
            .iter()
            .zip(0..)
            .map(|(input, index)| (input.value, format!("%input{index}")))
            .collect();
        let format_parameter = |input: &crate::GraphIo| {
            format!(
                "{}: {}{}",
                names[&input.value],
                format_shaped_type("tensor", &input.ty),
                format_location(&input.name)
            )
        };
        let results = join_with_commas(
            graph.list_results().map(|output| format_shaped_type("tensor", &output.ty)),
        );
        let writer = FunctionWriter::new(format!(
            "func.func @{}({}) -> ({results})",
            LinalgModule::FUNCTION_NAME,
            join_with_commas(graph.inputs.iter().map(format_parameter))
        ));
        let mut emitter = LinalgEmitter {
            graph,
            writer,
            names,
            module: LinalgModule { body: String::new(), weights: Vec::new() },
        };
        emitter.emit_block(BlockTree::ROOT);
        emitter.writer.location =
            format_location(&join_with_commas(graph.outputs.iter().map(|output| &output.name)));
        emitter.emit_terminator(
            "return",
            &graph.list_results().map(|output| output.value).collect::<Vec<_>>(),
        );
        emitter.module.body += &emitter.writer.finish();
        emitter.module
    }

    pub fn to_text(&self) -> String {
        format!("module {{\n{}}}\n", self.body)
    }
}

impl LinalgEmitter<'_> {
    fn format_type(&self, value: ValueId) -> String {
        format_shaped_type("tensor", &self.graph[value].ty)
    }

    fn format_types(&self, values: &[ValueId]) -> String {
        join_with_commas(values.iter().map(|&value| self.format_type(value)))
    }

    fn emit_terminator(&mut self, op: &str, values: &[ValueId]) {
        let colon = if values.is_empty() { "" } else { " : " };
        self.writer.emit_op(format!(
            "{op} {}{colon}{}",
            join_with_commas(values.iter().map(|value| &self.names[value])),
            self.format_types(values)
        ));
    }

    fn emit_scalar_extract(&mut self, value: ValueId) -> String {
        self.writer.emit_pure_op(format!(
            "tensor.extract {}[] : {}",
            self.names[&value],
            self.format_type(value)
        ))
    }

    fn emit_block(&mut self, block: usize) {
        let (graph, outer_location) = (self.graph, self.writer.location.clone());
        for statement in graph.blocks.statements(block) {
            match statement {
                Statement::Op(value) => {
                    self.writer.location = format_location(&graph[*value].name);
                    let name = self.emit_node(&graph[*value]);
                    self.names.insert(*value, name);
                }
                Statement::If { condition, conditionals, blocks } => {
                    self.emit_if(*condition, conditionals, *blocks)
                }
                Statement::While { node, blocks } => self.emit_while(*node, *blocks),
            }
        }
        self.writer.location = outer_location;
    }

    fn emit_if(&mut self, condition: ValueId, conditionals: &[ValueId], blocks: [usize; 2]) {
        self.writer.location = format_location(&self.graph[conditionals[0]].name);
        let header = format!(
            "scf.if {} -> ({})",
            self.emit_scalar_extract(condition),
            self.format_types(conditionals)
        );
        self.names.extend(
            conditionals
                .iter()
                .copied()
                .zip(self.writer.open_region_with_results(conditionals.len(), header)),
        );
        for (operand_index, block) in (1..).zip(blocks) {
            self.emit_block(block);
            self.emit_terminator(
                "scf.yield",
                &conditionals
                    .iter()
                    .map(|&conditional| self.graph[conditional].operands[operand_index])
                    .collect::<Vec<_>>(),
            );
            if operand_index == 1 {
                self.writer.open_next_region("else")
            } else {
                self.writer.close_region("")
            }
        }
    }

    fn emit_while(&mut self, value: ValueId, [condition_block, body_block]: [usize; 2]) {
        let node = &self.graph[value];
        let Op::While(while_op) = &node.op else {
            unreachable!("a While statement has a While op")
        };
        let (initial_values, next_values) = node.split_loop_operands();
        let [condition_arguments, body_arguments] = &while_op.region_arguments;
        self.writer.location = format_location(&node.name);
        self.names.extend(
            condition_arguments
                .iter()
                .chain(body_arguments)
                .map(|&argument| (argument, self.writer.create_name())),
        );
        let assignments = join_with_commas(condition_arguments.iter().zip(initial_values).map(
            |(argument, initial_value)| {
                format!("{} = {}", self.names[argument], self.names[initial_value])
            },
        ));
        let (name, types) = (self.writer.create_name(), self.format_types(initial_values));
        let forwarded: Vec<ValueId> =
            condition_arguments.iter().copied().chain(node.get_exit_value()).collect();
        let results = if forwarded.is_empty() {
            String::new()
        } else {
            format!("{name}:{} = ", forwarded.len())
        };
        let result_types = self.format_types(&forwarded);
        self.writer.open_region(format!(
            "{results}scf.while ({assignments}) : ({types}) -> ({result_types})"
        ));
        self.emit_block(condition_block);
        let condition = self.emit_scalar_extract(node.operands[0]);
        self.emit_terminator(&format!("scf.condition({condition})"), &forwarded);
        self.writer.open_next_region("do");
        let unused_argument = node.get_exit_value().map(|value| (self.writer.create_name(), value));
        let arguments =
            body_arguments.iter().map(|&argument| (self.names[&argument].clone(), argument));
        let arguments = join_with_commas(
            arguments
                .chain(unused_argument)
                .map(|(name, value)| format!("{name}: {}", self.format_type(value))),
        );
        self.writer.write_line(format!("^body({arguments}):"));
        self.emit_block(body_block);
        self.emit_terminator("scf.yield", next_values);
        self.writer.close_region("");
        self.names.insert(value, name);
    }

    fn emit_node(&mut self, node: &Node) -> String {
        let get_operand = |index: usize| self.names[&node.operands[index]].clone();
        match &node.op {
            Op::Constant(tensor) => self.emit_constant(tensor),
            Op::Reshape => {
                self.emit_reshape(get_operand(0), &self.graph[node.operands[0]].ty, &node.ty)
            }
            Op::Generic(generic) => self.emit_generic(node, generic),
            Op::InsertSlices(slice_maps) => self.emit_insert_slices(node, slice_maps),
            Op::UpdateSlice => self.emit_update_slice(node),
            Op::LoopResult(index) => format!("{}#{index}", get_operand(0)),
            Op::Input | Op::RegionArgument(_) | Op::Conditional | Op::While(_) => {
                unreachable!("this op is not a Statement::Op")
            }
        }
    }

    fn emit_update_slice(&mut self, node: &Node) -> String {
        let [base, index, slice] = node.operands[..] else {
            unreachable!("UpdateSlice has three operands")
        };
        let (destination, index) = (self.names[&base].clone(), self.emit_scalar_extract(index));
        let index = self.writer.emit_pure_op(format!("arith.index_cast {index} : i32 to index"));
        let slice_shape = &node.ty.shape[1..];
        let slice_spec = format!(
            "[{}] [{}] [{}]",
            join_with_commas([index].into_iter().chain(slice_shape.iter().map(|_| "0".into()))),
            join_with_commas([1].iter().chain(slice_shape)),
            join_with_commas(node.ty.shape.iter().map(|_| 1))
        );
        self.emit_insert_slice(slice, &destination, &slice_spec, &node.ty)
    }

    fn emit_constant(&mut self, tensor: &Tensor) -> String {
        let (ty, values) = (
            format_shaped_type("tensor", tensor.ty()),
            tensor.values().map(|value| format_literal(tensor.ty().dtype, value)),
        );
        if tensor.ty().element_count() <= MAX_INLINE_ELEMENT_COUNT {
            let nest_rows = |items: Vec<String>, &length: &usize| {
                items
                    .chunks(length.max(1))
                    .map(|row| format!("[{}]", join_with_commas(row)))
                    .collect()
            };
            let nested = tensor.ty().shape.iter().rev().fold(values.collect(), nest_rows);
            return self.writer.emit_pure_op(format!(
                "arith.constant dense<{}> : {ty}",
                join_with_commas(nested)
            ));
        }
        let (symbol, memref) = (
            format!("abc_weight{}", self.module.weights.len()),
            format_shaped_type("memref", tensor.ty()),
        );
        self.module.body +=
            &format!("  memref.global constant @{symbol} : {memref}{}\n", self.writer.location);
        let global = self.writer.emit_pure_op(format!("memref.get_global @{symbol} : {memref}"));
        self.module.weights.push((symbol, tensor.clone()));
        self.writer
            .emit_pure_op(format!("bufferization.to_tensor {global} restrict : {memref} to {ty}"))
    }

    /// Collapses to rank 1, or to rank 0 for a single element, and then expands.
    fn emit_reshape(&mut self, mut name: String, from: &TensorType, to: &TensorType) -> String {
        let flat = TensorType {
            dtype: to.dtype,
            shape: if to.element_count() == 1 { Vec::new() } else { vec![to.element_count()] },
        };
        let format_reassociation = |ty: &TensorType| {
            if flat.shape.is_empty() {
                "[]".to_owned()
            } else {
                format!("[[{}]]", join_with_commas(0..ty.shape.len()))
            }
        };
        let [source_type, flat_type, result_type] =
            [from, &flat, to].map(|ty| format_shaped_type("tensor", ty));
        if source_type != flat_type {
            name = self.writer.emit_pure_op(format!(
                "tensor.collapse_shape {name} {} : {source_type} into {flat_type}",
                format_reassociation(from)
            ));
        }
        if result_type != flat_type {
            name = self.writer.emit_pure_op(format!(
                "tensor.expand_shape {name} {} output_shape {:?} : {flat_type} into {result_type}",
                format_reassociation(to),
                to.shape
            ));
        }
        name
    }

    fn emit_empty(&mut self, ty: &TensorType) -> String {
        let name = self.writer.create_name();
        self.writer
            .emit_op(format!("{name} = tensor.empty() : {}", format_shaped_type("tensor", ty)));
        name
    }

    fn emit_fill(&mut self, ty: &TensorType, scalar: &str) -> String {
        let (empty, tensor) = (self.emit_empty(ty), format_shaped_type("tensor", ty));
        self.writer.emit_pure_op(format!(
            "linalg.fill ins({scalar} : {}) outs({empty} : {tensor}) -> {tensor}",
            format_dtype(ty.dtype)
        ))
    }

    /// `slice_spec` is the text `[offsets] [sizes] [strides]`.
    fn emit_insert_slice(
        &mut self,
        slice: ValueId,
        destination: &str,
        slice_spec: &str,
        ty: &TensorType,
    ) -> String {
        self.writer.emit_pure_op(format!(
            "tensor.insert_slice {} into {destination}{slice_spec} : {} into {}",
            self.names[&slice],
            self.format_type(slice),
            format_shaped_type("tensor", ty)
        ))
    }

    fn emit_insert_slices(&mut self, node: &Node, slice_maps: &[AffineMap]) -> String {
        let mut destination = match node
            .operands
            .get(slice_maps.len())
            .map(|&fill_value| self.emit_scalar_extract(fill_value))
        {
            Some(fill_value) => self.emit_fill(&node.ty, &fill_value),
            None => self.emit_empty(&node.ty),
        };
        for (map, &slice) in slice_maps.iter().zip(&node.operands) {
            let (offsets, strides) = (
                join_with_commas(map.iter().map(|expr| expr.offset)),
                join_with_commas(map.iter().map(|expr| expr.terms[0].1)),
            );
            destination = self.emit_insert_slice(
                slice,
                &destination,
                &format!("[{offsets}] {:?} [{strides}]", self.graph[slice].ty.shape),
                &node.ty,
            );
        }
        destination
    }

    /// `linalg` infers a loop's extent from any axis that is indexed by exactly that dim, so such an
    /// axis must be sliced to the extent. Returns the operand's name and type.
    fn trim_to_loop_extents(
        &mut self,
        value: ValueId,
        map: &[AffineExpr],
        extents: &[usize],
    ) -> (String, TensorType) {
        let (source_type, name) = (&self.graph[value].ty, self.names[&value].clone());
        let shape = map
            .iter()
            .zip(&source_type.shape)
            .map(|(expr, &length)| expr.as_dim().map_or(length, |dim| extents[dim]));
        let ty = TensorType { dtype: source_type.dtype, shape: shape.collect() };
        let slice_spec =
            format!("{:?} {:?} {:?}", vec![0; map.len()], ty.shape, vec![1; map.len()]);
        let slice = format!(
            "tensor.extract_slice {name}{slice_spec} : {} to {}",
            self.format_type(value),
            format_shaped_type("tensor", &ty)
        );
        (if ty == *source_type { name } else { self.writer.emit_pure_op(slice) }, ty)
    }

    fn emit_generic(&mut self, node: &Node, generic: &GenericOp) -> String {
        let (rank, dtype, extents) = (
            node.ty.shape.len(),
            node.ty.dtype,
            [&node.ty.shape[..], &generic.reduction_extents].concat(),
        );
        // The source of a gather is not an input. The body reads it with `tensor.extract`.
        let input_count =
            if matches!(generic.scalar_op, ScalarOp::Gather(_)) { 1 } else { node.operands.len() };
        let mut maps = generic.indexing_maps[..input_count].to_vec();
        let mut inputs: Vec<_> = node
            .operands
            .iter()
            .zip(&maps)
            .map(|(&operand, map)| self.trim_to_loop_extents(operand, map, &extents))
            .collect();
        // As in `linalg`'s pooling ops, an unused input gives the extents that no operand implies.
        if !(rank..extents.len())
            .all(|dim| maps.iter().flatten().any(|expr| expr.as_dim() == Some(dim)))
        {
            let window_type = TensorType { dtype, shape: generic.reduction_extents.clone() };
            inputs.push((self.emit_empty(&window_type), window_type));
            maps.push((rank..extents.len()).map(AffineExpr::dim).collect());
        }
        maps.push(AffineExpr::identity_map(rank));
        let init = match generic.reducer.map(|reducer| {
            self.writer.emit_constant(dtype, reducer.get_neutral_element(dtype), None)
        }) {
            Some(neutral) => self.emit_fill(&node.ty, &neutral.name),
            None => self.emit_empty(&node.ty),
        };
        let (maps, ty) = (
            join_with_commas(maps.iter().map(|map| format_affine_map(map, extents.len()))),
            format_shaped_type("tensor", &node.ty),
        );
        let iterator_types = join_with_commas(
            (0..extents.len()).map(|dim| if dim < rank { "\"parallel\"" } else { "\"reduction\"" }),
        );
        let ins = format!(
            "{} : {}",
            join_with_commas(inputs.iter().map(|input| &input.0)),
            join_with_commas(inputs.iter().map(|input| format_shaped_type("tensor", &input.1)))
        );
        let result = self.writer.open_region_with_results(1, format!("linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterator_types}]}} ins({ins}) outs({init} : {ty})"));
        let input_dtypes: Vec<DType> = inputs.iter().map(|input| input.1.dtype).collect();
        self.emit_generic_body(node, generic, &input_dtypes);
        self.writer.close_region(&format!(" -> {ty}"));
        join_with_commas(result)
    }

    fn emit_generic_body(&mut self, node: &Node, generic: &GenericOp, input_dtypes: &[DType]) {
        let dtype = node.ty.dtype;
        let arguments: Vec<TypedValue> = input_dtypes
            .iter()
            .chain([&dtype])
            .map(|&dtype| TypedValue { name: self.writer.create_name(), dtype, lanes: None })
            .collect();
        let declarations = arguments
            .iter()
            .map(|argument| format!("{}: {}", argument.name, argument.format_type()));
        self.writer.write_line(format!("^element({}):", join_with_commas(declarations)));
        let mut value = match generic.scalar_op {
            ScalarOp::Gather(axis) => self.emit_gather(
                node.operands[1],
                &generic.indexing_maps[1],
                axis,
                &arguments[0],
                dtype,
            ),
            scalar_op => {
                self.writer.emit_scalar_op(scalar_op, &arguments[..node.operands.len()], dtype)
            }
        };
        if let Some(reducer) = generic.reducer {
            let accumulator = arguments[input_dtypes.len()].clone();
            value = self.writer.emit_scalar_op(reducer, &[accumulator, value], dtype);
        }
        self.writer.emit_op(format!("linalg.yield {} : {}", value.name, value.format_type()));
    }

    fn emit_gather(
        &mut self,
        source: ValueId,
        map: &[AffineExpr],
        axis: usize,
        gather_index: &TypedValue,
        dtype: DType,
    ) -> TypedValue {
        let emit_subscript = |(source_axis, expr): (usize, &AffineExpr)| match expr
            .as_dim()
            .filter(|_| source_axis != axis)
        {
            Some(dim) => self.writer.emit_pure_op(format!("linalg.index {dim} : index")),
            None => self
                .writer
                .emit_pure_op(format!("arith.index_cast {} : i32 to index", gather_index.name)),
        };
        let subscripts = join_with_commas(map.iter().enumerate().map(emit_subscript));
        self.writer.emit_typed_op(
            format!(
                "tensor.extract {}[{subscripts}] : {}",
                self.names[&source],
                self.format_type(source)
            ),
            dtype,
            None,
        )
    }
}
