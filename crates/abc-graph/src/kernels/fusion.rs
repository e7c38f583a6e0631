//! Producer-consumer fusion: lowers the graph to kernels, in reverse order from its outputs.
//!
//! Each kernel starts as a copy into its destination: an output, a slice of a padded or concatenated
//! tensor, a loop variable, or an op's own buffer. When the traversal reaches an op, all loads of its
//! result are known. A view is inlined into each of those loads. Any other op is inlined if it has a
//! single load and no element would be recomputed. A reduction is inlined into a kernel that reads it
//! contiguously, and that kernel becomes the reduction's epilogue.

use std::collections::{HashMap, HashSet};

use super::buffers::{BufferId, BufferTable, Storage};
use super::kernel::{Instruction, Kernel, Operand, ScalarExpr, Term};
use crate::ir::{
    AffineExpr, AffineMap, BlockTree, GenericOp, Node, Op, ScalarOp, Statement, StridedAccess,
    ValueId,
};
use crate::{Graph, TensorType};

/// Larger expressions compile slowly and run no faster. Views may be inlined up to twice this size.
const MAX_TERM_COUNT: usize = 100;

/// A load of a buffer: an index into `FusionPass::instructions`, and the term in that kernel.
type Use = (usize, usize);

struct FusionPass<'a> {
    graph: &'a Graph,
    /// `BufferId(i)` is the default buffer of `ValueId(i)`.
    buffers: BufferTable,
    /// The instructions in reverse program order, each with the block that contains it.
    instructions: Vec<(Instruction, usize)>,
    current_block: usize,
    buffer_uses: HashMap<BufferId, Vec<Use>>,
    /// Buffers that are read at data-dependent indices, and so must be materialized.
    gather_sources: HashSet<BufferId>,
    /// Values that are stored in place in a loop variable's buffer.
    aliases: HashMap<ValueId, BufferId>,
    use_counts: Vec<usize>,
}

pub fn fuse_graph(graph: &Graph) -> (Vec<Instruction>, BufferTable) {
    let mut fusion = FusionPass::new(graph);
    for (output, io_index) in graph.list_results().zip(graph.inputs.len()..) {
        let buffer = fusion.buffers.add(output.ty.clone(), Storage::Io(io_index));
        fusion.copy_value(output.value, buffer);
    }
    fusion.lower_block(BlockTree::ROOT);
    let mut instructions: Vec<Instruction> =
        fusion.instructions.into_iter().rev().map(|(instruction, _)| instruction).collect();
    instructions.retain_mut(|instruction| match instruction {
        Instruction::Call(kernel) if kernel.count_iterations() == 0 => false,
        Instruction::Call(kernel) => {
            kernel.canonicalize();
            true
        }
        _ => true,
    });
    (instructions, fusion.buffers)
}

impl<'a> FusionPass<'a> {
    fn new(graph: &'a Graph) -> FusionPass<'a> {
        let input_indices: HashMap<ValueId, usize> =
            graph.inputs.iter().map(|input| input.value).zip(0..).collect();
        let (mut buffers, mut use_counts) = (BufferTable::default(), vec![0; graph.nodes.len()]);
        for (index, node) in graph.nodes.iter().enumerate() {
            let storage = match (node.as_constant(), input_indices.get(&ValueId(index))) {
                (Some(tensor), _) => Storage::Constant(tensor.clone()),
                (None, Some(&io_index)) => Storage::Io(io_index),
                (None, None) => Storage::Scratch,
            };
            buffers.add(node.ty.clone(), storage);
            node.operands.iter().for_each(|operand| use_counts[operand.0] += 1);
        }
        FusionPass {
            graph,
            buffers,
            instructions: Vec::new(),
            current_block: BlockTree::ROOT,
            buffer_uses: HashMap::new(),
            gather_sources: HashSet::new(),
            aliases: HashMap::new(),
            use_counts,
        }
    }

    fn resolve_buffer(&self, value: ValueId) -> BufferId {
        let node = &self.graph[value];
        match (&node.op, node.operands.first().map(|&operand| &self.graph[operand].op)) {
            (Op::Reshape, _) => self.resolve_buffer(node.operands[0]),
            (Op::LoopResult(index), Some(Op::While(while_op))) => {
                // The exit value is stored in the While node's buffer.
                BufferId(while_op.region_arguments[0].get(*index).unwrap_or(&node.operands[0]).0)
            }
            _ => self.aliases.get(&value).copied().unwrap_or(BufferId(value.0)),
        }
    }

    fn kernel_mut(&mut self, instruction: usize) -> &mut Kernel {
        match &mut self.instructions[instruction].0 {
            Instruction::Call(kernel) => kernel,
            _ => unreachable!("only a Call has a kernel"),
        }
    }

    fn push_instruction(&mut self, instruction: Instruction) {
        self.instructions.push((instruction, self.current_block));
    }

    /// Returns the term that loads `source`, and reuses an equal term if the kernel has one.
    fn add_load(&mut self, instruction: usize, source: Operand, is_in_reduction: bool) -> usize {
        let (buffer, dtype) = (source.buffer, self.buffers.ty(source.buffer).dtype);
        let is_invariant = source.access.strides.iter().all(|&stride| stride == 0);
        let expr = match self
            .buffers
            .get_constant(buffer)
            .filter(|tensor| is_invariant && tensor.ty().element_count() > 0)
        {
            Some(tensor) => ScalarExpr::Literal(tensor.value_at(source.access.offset as usize)),
            None => ScalarExpr::Load(source, None),
        };
        let (term, terms) =
            (Term { expr, dtype, is_in_reduction }, &mut self.kernel_mut(instruction).terms);
        // Literals are never reused, because 0.0 and -0.0 compare equal.
        if let Some(index) = terms
            .iter()
            .position(|existing| *existing == term && !matches!(term.expr, ScalarExpr::Literal(_)))
        {
            return index;
        }
        let index = terms.len();
        terms.push(term);
        self.buffer_uses.entry(buffer).or_default().push((instruction, index));
        index
    }

    /// Returns the index of the new instruction. Its term 0 loads `source`.
    fn add_copy_kernel(
        &mut self,
        node: &Node,
        extents: &[usize],
        source: Operand,
        result: Operand,
    ) -> usize {
        self.push_instruction(Instruction::Call(
            Kernel::new(node.name.clone(), extents, result).into(),
        ));
        self.add_load(self.instructions.len() - 1, source, false);
        self.instructions.len() - 1
    }

    /// Copies `value` to the elements of `target` that `access` visits.
    fn copy_strided(&mut self, value: ValueId, target: BufferId, access: StridedAccess) -> usize {
        let (node, shape) = (&self.graph[value], &self.graph[value].ty.shape);
        self.add_copy_kernel(
            node,
            shape,
            Operand::new(self.resolve_buffer(value), StridedAccess::contiguous(shape)),
            Operand::new(target, access),
        )
    }

    fn copy_value(&mut self, value: ValueId, target: BufferId) -> usize {
        self.copy_strided(value, target, StridedAccess::contiguous(&self.graph[value].ty.shape))
    }

    fn add_scratch_buffer(&mut self, ty: &TensorType) -> BufferId {
        self.buffers.add(ty.clone(), Storage::Scratch)
    }

    /// Emits an `If` or a `Do`, preceded by a kernel that stores `condition` in its buffer.
    fn lower_condition(
        &mut self,
        condition: ValueId,
        create_instruction: fn(BufferId) -> Instruction,
    ) {
        let buffer = self.add_scratch_buffer(&self.graph[condition].ty);
        self.push_instruction(create_instruction(buffer));
        self.copy_value(condition, buffer);
    }

    fn lower_block(&mut self, block: usize) {
        let graph = self.graph;
        for statement in graph.blocks.statements(block).iter().rev() {
            self.current_block = block;
            match statement {
                Statement::Op(value) => match &graph[*value].op {
                    Op::Generic(generic) => self.lower_generic(*value, generic),
                    Op::InsertSlices(slice_maps) => self.lower_insert_slices(*value, slice_maps),
                    Op::UpdateSlice => self.lower_update_slice(*value),
                    _ => {}
                },
                Statement::If { condition, conditionals, blocks } => {
                    self.lower_if(*condition, conditionals, block, *blocks)
                }
                Statement::While { node, blocks } => self.lower_while(*node, block, *blocks),
            }
        }
    }

    fn lower_if(
        &mut self,
        condition: ValueId,
        conditionals: &[ValueId],
        parent_block: usize,
        blocks: [usize; 2],
    ) {
        for (branch, terminator) in [(1, Instruction::End), (0, Instruction::Else)] {
            self.push_instruction(terminator);
            self.current_block = blocks[branch];
            for &conditional in conditionals {
                self.copy_value(
                    self.graph[conditional].operands[1 + branch],
                    BufferId(conditional.0),
                );
            }
            self.lower_block(blocks[branch]);
        }
        self.current_block = parent_block;
        self.lower_condition(condition, Instruction::If);
    }

    fn lower_while(
        &mut self,
        value: ValueId,
        parent_block: usize,
        [condition_block, body_block]: [usize; 2],
    ) {
        let node = &self.graph[value];
        let Op::While(while_op) = &node.op else {
            unreachable!("a While statement has a While op")
        };
        let [condition_arguments, body_arguments] = &while_op.region_arguments;
        let (initial_values, next_values) = node.split_loop_operands();
        let variable_buffers: Vec<BufferId> =
            condition_arguments.iter().map(|argument| BufferId(argument.0)).collect();

        self.push_instruction(Instruction::End);
        self.current_block = body_block;
        self.lower_variable_updates(node, body_arguments, next_values, &variable_buffers);
        self.lower_block(body_block);

        self.current_block = condition_block;
        self.lower_condition(node.operands[0], Instruction::Do);
        if let Some(exit_value) = node.get_exit_value() {
            self.copy_value(exit_value, BufferId(value.0));
        }
        self.lower_block(condition_block);

        self.current_block = parent_block;
        self.push_instruction(Instruction::While);
        for (&initial_value, buffer) in initial_values.iter().zip(variable_buffers) {
            self.copy_value(initial_value, buffer);
        }
    }

    /// A parallel copy: every next value goes to a temporary before any variable is overwritten. An
    /// `UpdateSlice` that is a variable's only use is done in place.
    fn lower_variable_updates(
        &mut self,
        while_node: &Node,
        arguments: &[ValueId],
        next_values: &[ValueId],
        variable_buffers: &[BufferId],
    ) {
        let mut temporaries = Vec::new();
        for ((&argument, &next_value), &buffer) in
            arguments.iter().zip(next_values).zip(variable_buffers)
        {
            self.aliases.insert(argument, buffer);
            let update = &self.graph[next_value];
            if matches!(update.op, Op::UpdateSlice)
                && update.operands[0] == argument
                && [argument, next_value].map(|value| self.use_counts[value.0]) == [1, 1]
            {
                self.aliases.insert(next_value, buffer);
                continue;
            }
            let temporary = self.add_scratch_buffer(&update.ty);
            let access = StridedAccess::contiguous(&update.ty.shape);
            self.add_copy_kernel(
                while_node,
                &update.ty.shape,
                Operand::new(temporary, access.clone()),
                Operand::new(buffer, access),
            );
            temporaries.push((next_value, temporary));
        }
        for (next_value, temporary) in temporaries {
            self.copy_value(next_value, temporary);
        }
    }

    fn lower_update_slice(&mut self, value: ValueId) {
        let [base, index, slice] = self.graph[value].operands[..] else {
            unreachable!("UpdateSlice has three operands")
        };
        let (target, slice_type) = (self.resolve_buffer(value), &self.graph[slice].ty);
        let instruction = self.copy_value(slice, target);
        let invariant_access =
            StridedAccess { offset: 0, strides: vec![0; slice_type.shape.len()] };
        let term = self.add_load(
            instruction,
            Operand::new(self.resolve_buffer(index), invariant_access),
            false,
        );
        self.kernel_mut(instruction).result_dynamic_offset =
            Some((term, slice_type.element_count() as i64));
        if self.resolve_buffer(base) != target {
            let base_copy = self.copy_value(base, target);
            self.kernel_mut(base_copy).is_overwritten = true;
        }
    }

    fn lower_insert_slices(&mut self, value: ValueId, slice_maps: &[AffineMap]) {
        let (graph, target) = (self.graph, BufferId(value.0));
        let (node, shape) = (&graph[value], &graph[value].ty.shape);
        let fill_box = |fusion: &mut Self, corner: &[AffineExpr], extents: &[usize]| {
            let fill_value = fusion.resolve_buffer(node.operands[slice_maps.len()]);
            let source = Operand::new(
                fill_value,
                StridedAccess { offset: 0, strides: vec![0; extents.len()] },
            );
            fusion.add_copy_kernel(
                node,
                extents,
                source,
                Operand::new(target, StridedAccess::from_map(corner, shape, extents)),
            )
        };
        let has_fill_value = node.operands.len() > slice_maps.len();
        let (mut corner, mut extents) = (AffineExpr::identity_map(shape.len()), shape.clone());
        // Only the border around the slice is filled: two boxes for each axis.
        for axis in (0..shape.len()).filter(|_| has_fill_value) {
            let (start, length) =
                (slice_maps[0][axis].offset as usize, graph[node.operands[0]].ty.shape[axis]);
            for (offset, extent) in
                [(0, start), (start + length, shape[axis] - start - length), (start, length)]
            {
                (corner[axis].offset, extents[axis]) = (offset as i64, extent);
                // The third interval is that of the slice itself. It stays set for the later axes' boxes.
                if (offset, extent) != (start, length) && extent > 0 {
                    fill_box(self, &corner, &extents);
                }
            }
        }
        for (map, &slice) in slice_maps.iter().zip(&node.operands).rev() {
            self.copy_strided(
                slice,
                target,
                StridedAccess::from_map(map, shape, &graph[slice].ty.shape),
            );
        }
    }

    fn lower_generic(&mut self, value: ValueId, generic: &GenericOp) {
        let (node, buffer) = (&self.graph[value], BufferId(value.0));
        let is_view = generic.scalar_op == ScalarOp::Convert
            && generic.reducer.is_none()
            && self.graph[node.operands[0]].ty.dtype == node.ty.dtype;
        let (mut uses, is_gathered) = (
            self.buffer_uses.remove(&buffer).unwrap_or_default(),
            self.gather_sources.contains(&buffer),
        );
        if is_view {
            uses.retain(|&buffer_use| self.fuse_elementwise(buffer_use, node, generic).is_none());
        }
        let is_fused = match uses[..] {
            [buffer_use] if !is_gathered && !is_view => {
                self.is_fusion_profitable(buffer_use, node)
                    && self.fuse_producer(buffer_use, node, generic).is_some()
            }
            _ => uses.is_empty() && !is_gathered,
        };
        if !is_fused {
            let copy = self.copy_value(value, buffer);
            self.fuse_producer((copy, 0), node, generic)
                .expect("an op always fuses into a copy of itself");
        }
    }

    /// Fusion must not move `node` into another block, or compute any of its elements twice.
    fn is_fusion_profitable(&mut self, (instruction, term): Use, node: &Node) -> bool {
        let is_same_block = self.instructions[instruction].1 == self.current_block;
        let kernel = self.kernel_mut(instruction);
        let load_count = if kernel.terms[term].is_in_reduction {
            kernel.count_iterations()
        } else {
            kernel.extents[..kernel.parallel_rank].iter().product()
        };
        is_same_block
            && load_count <= node.ty.element_count()
            && kernel.terms.len() < MAX_TERM_COUNT
    }

    /// Inlines `node` into the load `buffer_use`. Returns `None`, and changes nothing, if it cannot.
    fn fuse_producer(&mut self, buffer_use: Use, node: &Node, generic: &GenericOp) -> Option<()> {
        let Some(reducer) = generic.reducer else {
            return self.fuse_elementwise(buffer_use, node, generic);
        };
        let (instruction, term) = buffer_use;
        let (mut kernel, shape) = (self.kernel_mut(instruction).clone(), &node.ty.shape);
        let (consumer_extents, ScalarExpr::Load(load, _)) =
            (kernel.extents.clone(), &kernel.terms[term].expr)
        else {
            unreachable!("a Use refers to a Load")
        };
        let can_fuse = kernel.find_reduction().is_none()
            && kernel.count_iterations() == node.ty.element_count()
            && load
                .access
                .is_equivalent(&StridedAccess::contiguous(&consumer_extents), &consumer_extents);
        can_fuse.then_some(())?;
        (kernel.name, kernel.parallel_rank, kernel.extents) =
            (node.name.clone(), shape.len(), [&shape[..], &generic.reduction_extents].concat());
        let extents = kernel.extents.clone();
        for operand in kernel.operands_mut() {
            operand.access = StridedAccess::contiguous(shape).compose(
                shape,
                &consumer_extents,
                &operand.access,
            )?;
            operand.access.strides.resize(extents.len(), 0);
        }
        let reduced_term = kernel.terms.len();
        kernel.terms.push(Term { is_in_reduction: true, ..kernel.terms[term].clone() });
        kernel.terms[term].expr = ScalarExpr::Reduce(reducer, reduced_term);
        *self.kernel_mut(instruction) = kernel;
        let accesses = self.compute_accesses(node, generic, &extents);
        self.replace_load((instruction, reduced_term), node, generic, accesses);
        Some(())
    }

    fn compute_accesses(
        &self,
        node: &Node,
        generic: &GenericOp,
        extents: &[usize],
    ) -> Vec<StridedAccess> {
        generic
            .indexing_maps
            .iter()
            .zip(&node.operands)
            .map(|(map, &operand)| {
                StridedAccess::from_map(map, &self.graph[operand].ty.shape, extents)
            })
            .collect()
    }

    fn fuse_elementwise(
        &mut self,
        (instruction, term): Use,
        node: &Node,
        generic: &GenericOp,
    ) -> Option<()> {
        let producer_accesses = self.compute_accesses(node, generic, &node.ty.shape);
        let kernel = self.kernel_mut(instruction);
        let ScalarExpr::Load(load, _) = &kernel.terms[term].expr else {
            unreachable!("a Use refers to a Load")
        };
        let accesses = producer_accesses
            .iter()
            .map(|access| load.access.compose(&kernel.extents, &node.ty.shape, access))
            .collect::<Option<_>>()?;
        (kernel.terms.len() < 2 * MAX_TERM_COUNT).then_some(())?;
        self.replace_load((instruction, term), node, generic, accesses);
        Some(())
    }

    /// Replaces the load with `generic`'s scalar op, applied to loads of its operands through `accesses`.
    fn replace_load(
        &mut self,
        (instruction, term): Use,
        node: &Node,
        generic: &GenericOp,
        accesses: Vec<StridedAccess>,
    ) {
        let is_in_reduction = self.kernel_mut(instruction).terms[term].is_in_reduction;
        let mut sources: Vec<Operand> = node
            .operands
            .iter()
            .zip(accesses)
            .map(|(&value, access)| Operand::new(self.resolve_buffer(value), access))
            .collect();
        let expr = match generic.scalar_op {
            ScalarOp::Gather(axis) => {
                let (source, stride) = (
                    sources.remove(1),
                    StridedAccess::contiguous(&self.graph[node.operands[1]].ty.shape).strides[axis],
                );
                self.gather_sources.insert(source.buffer);
                ScalarExpr::Load(
                    source,
                    Some((self.add_load(instruction, sources.remove(0), is_in_reduction), stride)),
                )
            }
            scalar_op => ScalarExpr::Apply(
                scalar_op,
                sources
                    .into_iter()
                    .map(|source| self.add_load(instruction, source, is_in_reduction))
                    .collect(),
            ),
        };
        self.kernel_mut(instruction).terms[term].expr = expr;
    }
}
