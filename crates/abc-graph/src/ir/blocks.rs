//! Assigns each op to a block of the structured control flow (global code motion).
//!
//! Ops are pure, so each is sunk into the innermost block that contains all its uses, and then
//! hoisted out of the loops whose variables it does not depend on. The traversal starts from the
//! results, so it also removes dead ops. Conditionals share one `if` when they have the same
//! condition and the same conditional depth, because neither can then depend on the other.

use anyhow::{Context, Result, ensure};

use super::{Node, Op, RegionId, ValueId};

const MAX_NESTING_DEPTH: usize = 200;

#[derive(Debug)]
pub enum Statement {
    Op(ValueId),
    /// One or more `Op::Conditional` nodes. `blocks` are the `then` block and the `else` block.
    If {
        condition: ValueId,
        conditionals: Vec<ValueId>,
        blocks: [usize; 2],
    },
    /// `blocks` are the condition block and the body block.
    While {
        node: ValueId,
        blocks: [usize; 2],
    },
}

#[derive(Default)]
struct Block {
    parent: usize,
    depth: usize,
    region: Option<RegionId>,
    statements: Vec<Statement>,
}

pub struct BlockTree(Vec<Block>);

impl BlockTree {
    pub const ROOT: usize = 0;

    pub fn statements(&self, block: usize) -> &[Statement] {
        &self.0[block].statements
    }

    pub fn from_nodes(nodes: &[Node], results: &[ValueId]) -> Result<BlockTree> {
        let (depths, regions) = analyze_dependencies(nodes);
        let sort_key = |index: usize| match nodes[index].op {
            Op::Conditional => (depths[index], nodes[index].operands[0].0),
            _ => (depths[index], usize::MAX),
        };
        let mut order: Vec<usize> = (0..nodes.len()).collect();
        order.sort_by_key(|&index| sort_key(index));
        let mut blocks = BlockTree(vec![Block::default()]);
        // For each node, the innermost block that contains all the uses seen so far.
        let mut use_blocks = vec![None; nodes.len()];
        results.iter().for_each(|result| use_blocks[result.0] = Some(BlockTree::ROOT));
        for index in order.into_iter().rev() {
            let (Some(innermost), node) = (use_blocks[index], &nodes[index]) else { continue };
            let block = blocks.hoist_out_of_loops(innermost, regions[index].last().copied());
            let block = block.with_context(|| {
                format!("{} is used outside the loop condition or body that defines it", node.name)
            })?;
            ensure!(
                blocks.0[block].depth < MAX_NESTING_DEPTH,
                "the nesting of branches and loops around {} exceeds the limit of {MAX_NESTING_DEPTH}",
                node.name
            );
            let operand_blocks = blocks.insert_node(block, ValueId(index), node, |other| {
                sort_key(other.0) == sort_key(index)
            });
            for (operand, operand_block) in node.operands.iter().zip(operand_blocks) {
                use_blocks[operand.0] =
                    Some(use_blocks[operand.0].map_or(operand_block, |other| {
                        blocks.find_common_ancestor(operand_block, other)
                    }));
            }
        }
        blocks.0.iter_mut().for_each(|block| block.statements.reverse());
        Ok(blocks)
    }

    /// Adds `node` to `block`. Returns, for each operand, the block in which it is used.
    fn insert_node(
        &mut self,
        block: usize,
        value: ValueId,
        node: &Node,
        can_share_if: impl Fn(ValueId) -> bool,
    ) -> Vec<usize> {
        let (statement, operand_blocks) = match (&node.op, self.0[block].statements.last_mut()) {
            (Op::Conditional, Some(Statement::If { conditionals, blocks, .. }))
                if can_share_if(conditionals[0]) =>
            {
                conditionals.push(value);
                return vec![block, blocks[0], blocks[1]];
            }
            (Op::Conditional, _) => {
                let blocks = [None, None].map(|region| self.add_block(block, region));
                (
                    Statement::If {
                        condition: node.operands[0],
                        conditionals: vec![value],
                        blocks,
                    },
                    vec![block, blocks[0], blocks[1]],
                )
            }
            (Op::While(while_op), _) => {
                let (blocks, variable_count) = (
                    while_op.regions.map(|region| self.add_block(block, Some(region))),
                    while_op.region_arguments[0].len(),
                );
                (
                    Statement::While { node: value, blocks },
                    [
                        vec![blocks[0]],
                        vec![block; variable_count],
                        vec![blocks[1]; variable_count],
                        vec![blocks[0]],
                    ]
                    .concat(),
                )
            }
            (Op::Input | Op::RegionArgument(_), _) => return Vec::new(),
            _ => (Statement::Op(value), vec![block; node.operands.len()]),
        };
        self.0[block].statements.push(statement);
        operand_blocks
    }

    fn add_block(&mut self, parent: usize, region: Option<RegionId>) -> usize {
        self.0.push(Block {
            parent,
            depth: self.0[parent].depth + 1,
            region,
            statements: Vec::new(),
        });
        self.0.len() - 1
    }

    fn find_common_ancestor(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            let deeper = if self.0[a].depth > self.0[b].depth { &mut a } else { &mut b };
            *deeper = self.0[*deeper].parent;
        }
        a
    }

    /// Hoists `block` out of every loop between it and `region`. `None` if `region` does not enclose it.
    fn hoist_out_of_loops(&self, mut block: usize, region: Option<RegionId>) -> Option<usize> {
        let mut target = block;
        while block != BlockTree::ROOT {
            let Block { parent, region: block_region, .. } = self.0[block];
            match block_region {
                Some(_) if block_region == region => return Some(target),
                Some(_) => target = parent,
                None => {}
            }
            block = parent;
        }
        region.is_none().then_some(target)
    }
}

/// For each node: the largest number of conditionals on a dependency path to it, and the sorted
/// loop regions whose arguments it depends on.
fn analyze_dependencies(nodes: &[Node]) -> (Vec<usize>, Vec<Vec<RegionId>>) {
    let (mut depths, mut regions): (Vec<usize>, Vec<Vec<RegionId>>) = Default::default();
    for node in nodes {
        let operand_depth =
            node.operands.iter().map(|operand| depths[operand.0]).max().unwrap_or(0);
        depths.push(operand_depth + usize::from(matches!(node.op, Op::Conditional)));
        let mut node_regions: Vec<RegionId> =
            node.operands.iter().flat_map(|operand| regions[operand.0].clone()).collect();
        match &node.op {
            Op::RegionArgument(region) => node_regions.push(*region),
            Op::While(while_op) => node_regions.retain(|region| !while_op.regions.contains(region)),
            _ => {}
        }
        node_regions.sort();
        node_regions.dedup();
        regions.push(node_regions);
    }
    (depths, regions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Graph;
    use crate::ir::{LoopVariable, MathOp, ScalarOp};
    use crate::test_support::build_graph;

    fn list_math_ops(graph: &Graph, block: usize) -> Vec<MathOp> {
        let to_math_op = |statement: &Statement| match statement {
            Statement::Op(value) if let Op::Generic(generic) = &graph[*value].op => {
                match generic.scalar_op {
                    ScalarOp::Math(op) => Some(op),
                    _ => None,
                }
            }
            _ => None,
        };
        graph.blocks.statements(block).iter().filter_map(to_math_op).collect()
    }

    #[test]
    fn op_sinks_into_the_only_branch_that_uses_it() {
        let graph = build_graph(&[], |x| {
            let [shared, _dead] = [MathOp::Exp, MathOp::Log].map(|op| x.apply_math(op));
            x.less(0.0).if_else(shared.apply_math(MathOp::Sin), shared).unwrap()
        });
        let Some(&Statement::If { blocks: [then_block, else_block], .. }) =
            graph.blocks.statements(BlockTree::ROOT).last()
        else {
            panic!("expected an If")
        };
        assert_eq!(list_math_ops(&graph, BlockTree::ROOT), [MathOp::Exp]);
        assert_eq!(list_math_ops(&graph, then_block), [MathOp::Sin]);
        assert_eq!(list_math_ops(&graph, else_block), []);
    }

    #[test]
    fn loop_invariant_op_is_hoisted() {
        let graph = build_graph(&[], |x| {
            let regions = x.builder.allocate_regions();
            let region_arguments = x.builder.add_region_arguments(regions, &x.ty());
            let next_value =
                region_arguments[1].apply_math(MathOp::Sin) + x.apply_math(MathOp::Exp);
            let variable = LoopVariable { initial_value: x, region_arguments, next_value };
            x.builder.add_while(regions, region_arguments[0].less(9.0), &[variable], None).unwrap()
                [0]
        });
        let body_block =
            graph.blocks.statements(BlockTree::ROOT).iter().find_map(|statement| match statement {
                Statement::While { blocks, .. } => Some(blocks[1]),
                _ => None,
            });
        assert_eq!(list_math_ops(&graph, BlockTree::ROOT), [MathOp::Exp]);
        assert_eq!(list_math_ops(&graph, body_block.unwrap()), [MathOp::Sin]);
    }
}
