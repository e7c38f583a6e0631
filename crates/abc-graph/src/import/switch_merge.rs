//! The Switch and Merge nodes of TensorFlow 1 conditionals.
//!
//! Ops are pure, so the nodes on both outputs of a Switch are imported. Each value records the
//! branches that it is in, and a Merge becomes a conditional on the first branch in which its inputs
//! differ.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result, bail, ensure};

use super::scope::{Scope, Scopes, push_scope};
use super::value::ImportedValue;
use crate::ir::{Expr, ValueId};
use crate::{DType, Scalar};

/// A condition, and the value that it has on one output of a Switch.
type Predicate<'a> = (Expr<'a>, bool);

/// A value that exists only if its scopes are entered.
#[derive(Clone)]
pub struct PredicatedValue<'a> {
    pub value: ImportedValue<'a>,
    pub scopes: Scopes<'a>,
}

impl<'a> PredicatedValue<'a> {
    pub fn new(value: ImportedValue<'a>, scopes: &Scopes<'a>) -> PredicatedValue<'a> {
        PredicatedValue { value, scopes: scopes.clone() }
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.value, ImportedValue::Dead)
    }
}

#[derive(Default)]
pub struct SwitchImporter<'a> {
    /// The predicates of each (selector, case count). Switches on the same selector must share their
    /// predicates, so that their scopes compare equal.
    predicates: HashMap<(ValueId, Option<i64>), Vec<Predicate<'a>>>,
}

impl<'a> SwitchImporter<'a> {
    /// Returns `data` on each output. `case_count` is `None` for a Switch, and `Some` for a _SwitchN.
    pub fn import_switch(
        &mut self,
        data: &ImportedValue<'a>,
        selector: Expr<'a>,
        case_count: Option<i64>,
        scopes: &Scopes<'a>,
    ) -> Result<Vec<PredicatedValue<'a>>> {
        let predicates = match self.predicates.entry((selector.value, case_count)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(build_predicates(selector, case_count)?),
        };
        Ok(predicates.iter().map(|&predicate| apply_predicate(data, scopes, predicate)).collect())
    }
}

fn build_predicates(selector: Expr, case_count: Option<i64>) -> Result<Vec<Predicate>> {
    if let Some(case_count) = case_count {
        let case_count = case_count.clamp(1, u16::MAX.into()) as usize;
        let conditions = build_case_conditions(selector.reshape(&[])?, case_count);
        return Ok(conditions.map(|condition| (condition, true)).collect());
    }
    ensure!(selector.rank() == 0, "the predicate must be a scalar, not {}", selector.ty());
    let condition = selector.to_predicate();
    Ok(vec![(condition, false), (condition, true)])
}

/// One condition for each case. As in TensorFlow, an out-of-range `selector` selects the last case.
pub fn build_case_conditions<'a>(
    selector: Expr<'a>,
    case_count: usize,
) -> impl Iterator<Item = Expr<'a>> {
    let (selector, last_case) = (selector.cast(DType::Int64), case_count as f64 - 1.0);
    let selected_case =
        selector.less(0.0).select(selector.scalar_like(last_case), selector.min(last_case));
    (0..case_count).map(move |case| selected_case.equals(case as f64))
}

/// A constant condition adds no scope: the value is either unconditional or dead.
fn apply_predicate<'a>(
    data: &ImportedValue<'a>,
    scopes: &Scopes<'a>,
    (condition, polarity): Predicate<'a>,
) -> PredicatedValue<'a> {
    match condition.as_scalar() {
        Some(value) if value == Scalar::Integer(polarity.into()) => {
            PredicatedValue::new(data.clone(), scopes)
        }
        Some(_) => PredicatedValue::new(ImportedValue::Dead, scopes),
        None => PredicatedValue::new(
            data.clone(),
            &push_scope(scopes, Scope::Branch(condition, polarity)),
        ),
    }
}

/// `inputs` are the Merge's live inputs.
pub fn import_merge<'a>(inputs: &[PredicatedValue<'a>]) -> Result<PredicatedValue<'a>> {
    let (last_input, other_inputs) =
        inputs.split_last().context("expected at least 1 input, got 0")?;
    let count_common_scopes = |input: &PredicatedValue| {
        input.scopes.iter().zip(&*last_input.scopes).take_while(|(a, b)| a == b).count()
    };
    // A single live input means that the condition was constant, so there is no scope to leave.
    let depth =
        other_inputs.iter().map(count_common_scopes).min().unwrap_or(last_input.scopes.len());
    let mut value = last_input.value.clone();
    for input in other_inputs {
        let Some(&Scope::Branch(condition, polarity)) = input.scopes.get(depth) else {
            bail!("the inputs of a Merge must come from different branches of one condition")
        };
        let [on_true, on_false] =
            if polarity { [input.value.clone(), value] } else { [value, input.value.clone()] };
        value = ImportedValue::if_else(condition, on_true, on_false)?;
    }
    Ok(PredicatedValue { value, scopes: last_input.scopes[..depth].into() })
}
