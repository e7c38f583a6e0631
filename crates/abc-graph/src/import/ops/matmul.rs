//! Matrix multiplications, which are all lowered as an Einsum.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::context::{OpContext, SingleResultFn};
use super::shapes::squeeze_axes;
use crate::ir::{AffineExpr, AffineMap, Expr, ScalarOp};

/// The label of an axis in an Einsum equation. The axes of an ellipsis are numbered from right to left.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Letter(char),
    Ellipsis(usize),
}

/// An operand with one label for each axis.
type LabeledOperand<'a> = (Expr<'a>, Vec<Label>);

pub fn find_lowering(op: &str) -> Option<SingleResultFn> {
    Some(match op {
        "MatMul" => |context| lower_matmul(context, "", ["transpose_a", "transpose_b"]),
        "BatchMatMul" => |context| {
            let [a, b] = context
                .get_leading_inputs()?
                .map(|x| x.shape()[..x.rank().saturating_sub(2)].to_vec());
            ensure!(a == b, "the batch shapes {a:?} and {b:?} must be equal");
            lower_matmul(context, "...", ["adj_x", "adj_y"])
        },
        "BatchMatMulV2" | "BatchMatMulV3" => {
            |context| lower_matmul(context, "...", ["adj_x", "adj_y"])
        }
        "Einsum" => |context| {
            lower_einsum(
                &context.node.get::<String>("equation")?,
                &context.get_inputs(0..context.inputs.len())?,
            )
        },
        _ => return None,
    })
}

fn lower_matmul<'a>(
    context: &OpContext<'_, 'a>,
    ellipsis: &str,
    transpose_attributes: [&str; 2],
) -> Result<Expr<'a>> {
    let a_term = if context.node.get_flag(transpose_attributes[0])? { "km" } else { "mk" };
    let b_term = if context.node.get_flag(transpose_attributes[1])? { "nk" } else { "kn" };
    let [a, b] = context.get_leading_inputs()?;
    let dtype = context.node.get_or("Tout", a.dtype())?;
    lower_einsum(
        &format!("{ellipsis}{a_term},{ellipsis}{b_term}->{ellipsis}mn"),
        &[a.cast(dtype), b.cast(dtype)],
    )
}

fn parse_labels(term: &str, ellipsis_rank: usize) -> Vec<Label> {
    let parse_letters = |text: &str| text.chars().map(Label::Letter).collect::<Vec<_>>();
    match term.split_once("...") {
        Some((before, after)) => [
            parse_letters(before),
            (0..ellipsis_rank).rev().map(Label::Ellipsis).collect(),
            parse_letters(after),
        ]
        .concat(),
        None => parse_letters(term),
    }
}

/// Sums over the axes that neither the other operand nor the result has. TensorFlow does so before
/// it multiplies, which matters for infinities.
fn sum_private_axes((operand, labels): &mut LabeledOperand, shared_labels: &[Label]) -> Result<()> {
    let is_private = |label: &Label| {
        !shared_labels.contains(label) && labels.iter().filter(|other| *other == label).count() == 1
    };
    let axes: Vec<usize> = (0..labels.len()).filter(|&axis| is_private(&labels[axis])).collect();
    *operand = squeeze_axes(operand.reduce(ScalarOp::Add, &axes)?, &axes)?;
    for &axis in axes.iter().rev() {
        labels.remove(axis);
    }
    Ok(())
}

fn lower_einsum<'a>(equation: &str, operands: &[Expr<'a>]) -> Result<Expr<'a>> {
    let describe_mismatch = || {
        let shapes: Vec<String> =
            operands.iter().map(|operand| format!("{:?}", operand.shape())).collect();
        format!("the shapes {} do not match the equation {equation}", shapes.join(" and "))
    };
    let compact_equation = equation.replace(' ', "");
    let (input_terms, result_term) =
        compact_equation.split_once("->").with_context(describe_mismatch)?;
    let mut inputs = label_operands(input_terms, operands).with_context(describe_mismatch)?;
    let lengths = infer_label_lengths(&inputs).with_context(describe_mismatch)?;
    let ellipsis_rank = lengths.keys().filter(|label| matches!(label, Label::Ellipsis(_))).count();
    ensure!(
        result_term.contains("...") || ellipsis_rank == 0,
        "the result of {equation} needs an ellipsis"
    );

    // One label for each loop: those of the result, then those that are summed over.
    let mut loop_labels = parse_labels(result_term, ellipsis_rank);
    if let [a, b] = &mut inputs[..] {
        sum_private_axes(a, &[&loop_labels[..], &b.1].concat())?;
        sum_private_axes(b, &[&loop_labels[..], &a.1].concat())?;
    }
    let shape: Option<Vec<usize>> =
        loop_labels.iter().map(|label| lengths.get(label).copied()).collect();
    let shape = shape.with_context(describe_mismatch)?;
    ensure!(
        loop_labels.iter().enumerate().all(|(axis, label)| !loop_labels[..axis].contains(label)),
        "the result of {equation} has a repeated label"
    );
    for &label in inputs.iter().flat_map(|(_, labels)| labels) {
        if !loop_labels.contains(&label) {
            loop_labels.push(label);
        }
    }
    let reduction_extents = loop_labels[shape.len()..].iter().map(|label| lengths[label]).collect();

    let create_map = |(operand, labels): &LabeledOperand| -> AffineMap {
        let to_expr = |(label, length): (&Label, usize)| match loop_labels
            .iter()
            .position(|other| other == label)
        {
            Some(dim) if length == lengths[label] => AffineExpr::dim(dim),
            _ => AffineExpr::constant(0),
        };
        labels.iter().zip(operand.shape()).map(to_expr).collect()
    };
    match &inputs[..] {
        [a] => a.0.reduce_window(ScalarOp::Add, create_map(a), &shape, reduction_extents),
        [a, b] => a.0.builder.add_contraction(
            [(a.0, create_map(a)), (b.0, create_map(b))],
            &shape,
            reduction_extents,
        ),
        _ => bail!("expected 1 or 2 inputs, got {}", inputs.len()),
    }
}

/// `None` unless `terms` has one term for each operand, with one label for each of its axes.
fn label_operands<'a>(terms: &str, operands: &[Expr<'a>]) -> Option<Vec<LabeledOperand<'a>>> {
    let label_operand = |(term, &operand): (&str, &Expr<'a>)| {
        let letter_count = parse_labels(term, 0).len();
        let labels = parse_labels(term, operand.rank().saturating_sub(letter_count));
        (labels.len() == operand.rank()).then_some((operand, labels))
    };
    if terms.split(',').count() != operands.len() {
        return None;
    }
    terms.split(',').zip(operands).map(label_operand).collect()
}

/// `None` if two axes with one label differ in length. Only the axes of an ellipsis broadcast.
fn infer_label_lengths(operands: &[LabeledOperand]) -> Option<BTreeMap<Label, usize>> {
    let mut lengths = BTreeMap::new();
    for (operand, labels) in operands {
        for (&label, length) in labels.iter().zip(operand.shape()) {
            let label_length = lengths.entry(label).or_insert(length);
            let is_broadcast =
                matches!(label, Label::Ellipsis(_)) && (*label_length == 1 || length == 1);
            if *label_length != length && !is_broadcast {
                return None;
            }
            if length != 1 {
                *label_length = length;
            }
        }
    }
    Some(lengths)
}
