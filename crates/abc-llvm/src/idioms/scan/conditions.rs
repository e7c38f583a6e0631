//! Splits the branch conditions of a fast path into bounds and conditions on loaded elements.

use std::collections::HashSet;

use super::byte_class::classify_condition;
use super::expression::{Expression, ExpressionParser, Operation, Stream};
use super::fast_path::Edge;
use crate::analysis::Analyses;
use crate::idioms::Mismatch;
use crate::idioms::matcher::Require;
use crate::ir::{Block, Module, Opcode, Value};

/// The most `switch` cases that are compared one by one.
const MAX_CASE_COUNT: usize = 8;

/// A condition on contiguous elements. In a loop that is unrolled in the source, it stands for
/// several conditions that differ only in their elements' offsets.
pub struct ConditionGroup {
    pub condition: Expression,
    /// The offsets in elements, relative to those in `condition`.
    pub offsets: Vec<i64>,
}

pub struct PathConditions {
    /// The conditions on elements. All are true on the fast path.
    pub conditions: Vec<Expression>,
    /// The blocks whose branch depends on one of them.
    pub testing_blocks: Vec<Block>,
}

impl PathConditions {
    /// Also adds the bounds to the parser's `Evolution`.
    pub fn parse(parser: &mut ExpressionParser) -> Result<PathConditions, Mismatch> {
        let path = parser.evolution.path.clone();
        let mut result = PathConditions { conditions: Vec::new(), testing_blocks: Vec::new() };
        let mut visited_edges = HashSet::new();
        for edge in path.alternatives.concat() {
            if !visited_edges.insert(edge) {
                continue;
            }
            let previous_count = result.conditions.len();
            let is_common = path.always_takes(edge);
            if is_common {
                result.add_edge(parser, edge)?;
            }
            if !is_common || result.conditions.len() > previous_count {
                result.testing_blocks.push(edge.0);
            }
        }
        (!result.testing_blocks.is_empty()).or_unrelated()?;
        let mut disjuncts = Vec::new();
        for edges in &path.alternatives {
            let own_edges = edges.iter().filter(|&&edge| !path.always_takes(edge));
            let tests: Vec<_> =
                own_edges.map(|&edge| parse_edge(parser, edge)).collect::<Result<_, _>>()?;
            disjuncts.extend(join_conditions(tests, Opcode::LLVMAnd));
        }
        result.conditions.extend(join_conditions(disjuncts, Opcode::LLVMOr));
        for (condition, outcome) in parser.evolution.assumptions.clone() {
            result.conditions.push(parser.parse_value(condition, false)?.test_outcome(outcome));
        }
        Ok(result)
    }

    fn add_edge(&mut self, parser: &mut ExpressionParser, edge: Edge) -> Result<(), Mismatch> {
        if let Some((condition, [if_true, if_false])) = edge.0.as_conditional_branch() {
            if if_true != if_false {
                self.add_test(parser, condition, edge.1 == if_true)?;
            }
        } else if edge.0.terminator().is(Opcode::LLVMSwitch) {
            let condition = parse_edge(parser, edge)?;
            self.conditions.extend((!condition.list_streams().is_empty()).then_some(condition));
        }
        Ok(())
    }

    fn add_test(
        &mut self,
        parser: &mut ExpressionParser,
        condition: Value,
        outcome: bool,
    ) -> Result<(), Mismatch> {
        let condition = parser.evolution.resolve_phis(condition);
        if let Some(constant) = condition.as_integer() {
            return (outcome == (constant != 0)).or_unrelated();
        }
        parser.count_node()?;
        if parser.evolution.get_step(condition) == Some(0) {
            return Ok(());
        }
        if let Some(operands) = split_conjunction(condition, outcome) {
            return operands.into_iter().try_for_each(|it| self.add_test(parser, it, outcome));
        }
        if parser.evolution.bound_comparison(condition, outcome).is_none() {
            self.conditions.push(parser.parse_value(condition, false)?.test_outcome(outcome));
        }
        Ok(())
    }
}

fn join_conditions(conditions: Vec<Expression>, opcode: Opcode) -> Option<Expression> {
    conditions.into_iter().reduce(|all, next| all.combine(opcode, next))
}

/// The operands of an `and` that is true or of an `or` that is false, also in their `select` forms.
fn split_conjunction(condition: Value, outcome: bool) -> Option<[Value; 2]> {
    let get_constant = |index| condition.operand(index).as_integer();
    let second = match (condition.opcode()?, outcome) {
        (Opcode::LLVMAnd, true) | (Opcode::LLVMOr, false) => 1,
        (Opcode::LLVMSelect, true) if get_constant(2) == Some(0) => 1,
        (Opcode::LLVMSelect, false) if get_constant(1) == Some(-1) => 2,
        _ => return None,
    };
    Some([condition.operand(0), condition.operand(second)])
}

/// The condition under which the edge's source branches to its successor.
fn parse_edge(
    parser: &mut ExpressionParser,
    (source, successor): Edge,
) -> Result<Expression, Mismatch> {
    let (terminator, boolean) = (source.terminator(), source.function().module().integer_type(1));
    if source.successors().all(|block| block == successor) {
        return Ok(Expression::create_invariant(boolean.constant(1)));
    }
    if let Some((condition, [if_true, _])) = source.as_conditional_branch() {
        return Ok(parser.parse_value(condition, false)?.test_outcome(successor == if_true));
    }
    let is_default = source.successors().next() == Some(successor);
    let cases = terminator.switch_cases().filter(|case| (case.1 == successor) != is_default);
    let operation = Operation::OneOf(cases.map(|case| case.0).collect());
    let operands = vec![parser.parse_value(terminator.operand(0), false)?];
    Ok(Expression::new(operation, operands, boolean).test_outcome(!is_default))
}

/// Replaces the conditions on each single byte by one class.
pub fn merge_byte_classes(
    conditions: Vec<Expression>,
    module: Module,
) -> Result<Vec<Expression>, Mismatch> {
    let mut merged: Vec<Expression> = Vec::new();
    let boolean = module.integer_type(1);
    for condition in conditions {
        let Some((class, byte)) = classify_condition(&condition, module) else {
            let has_many_cases = condition.list_nodes().iter().any(
                |node| matches!(&node.operation, Operation::OneOf(it) if it.len() > MAX_CASE_COUNT),
            );
            (!has_many_cases && !condition.has_lookup())
                .or_reject("a table or a large switch depends on more than one byte")?;
            merged.push(condition);
            continue;
        };
        let previous = merged.iter_mut().find_map(|node| match &mut node.operation {
            Operation::InClass(previous) if node.operands[0] == byte => Some(previous),
            _ => None,
        });
        match previous {
            Some(previous) => *previous = previous.intersect(&class),
            None => merged.push(Expression::new(Operation::InClass(class), vec![byte], boolean)),
        }
    }
    Ok(merged)
}

/// Rerolls a loop that tests `unroll_factor` consecutive elements in each iteration.
pub fn group_conditions(
    conditions: Vec<Expression>,
    unroll_factor: i64,
    analyses: &Analyses,
) -> Vec<ConditionGroup> {
    let mut groups: Vec<ConditionGroup> = Vec::new();
    for condition in conditions {
        let find_offset = |(index, group): (usize, &ConditionGroup)| {
            let offset = compute_offset(&group.condition, &condition, analyses)?;
            let is_near = |other: &i64| offset.abs_diff(*other) < unroll_factor as u64;
            group.offsets.iter().all(is_near).then_some((index, offset))
        };
        let mut candidates = groups.iter().enumerate().filter(|_| unroll_factor > 1);
        let Some((index, offset)) = candidates.find_map(find_offset) else {
            groups.push(ConditionGroup { condition, offsets: vec![0] });
            continue;
        };
        let group = &mut groups[index];
        group.offsets.push(offset);
        if offset < 0 {
            group.condition = condition;
            group.offsets.iter_mut().for_each(|other| *other -= offset);
        }
    }
    groups
}

/// The number of elements by which all loads of `second` follow those of `first`, if the two are
/// otherwise equal.
fn compute_offset(first: &Expression, second: &Expression, analyses: &Analyses) -> Option<i64> {
    let (first, second) = (first.list_nodes(), second.list_nodes());
    let mut offsets = Vec::new();
    for (first, second) in first.iter().zip(&second) {
        (first.ty == second.ty && first.operands.len() == second.operands.len()).then_some(())?;
        match first.as_stream().zip(second.as_stream()) {
            Some((first, second)) => offsets.push(compute_distance(first, second, analyses)?),
            None => (first.operation == second.operation).then_some(())?,
        }
    }
    offsets.dedup();
    (offsets.len() == 1).then(|| offsets[0])
}

/// In elements.
fn compute_distance(first: Stream, second: Stream, analyses: &Analyses) -> Option<i64> {
    (first.stride == second.stride && first.is_delayed == second.is_delayed).then_some(())?;
    let offset_type = analyses.function.module().integer_type(64);
    let get_address = |it: Stream| analyses.get_scev(it.load.operand(0))?.cast(offset_type, false);
    let distance = (get_address(second)? - get_address(first)?).as_constant()?;
    let size = first.load.access_size() as i64;
    (distance % size == 0).then_some(distance / size)
}
