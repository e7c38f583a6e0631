//! Builds a loop in the IR, from either functional or TensorFlow 1 control flow.

use anyhow::Result;

use super::checks::{RuntimeChecks, select_first_failure};
use super::scope::Scope;
use super::value::ImportedValue;
use crate::ir::{Expr, GraphBuilder, LoopVariable, RegionId};
use crate::{DType, Scalar};

pub struct LoopBuilder<'a> {
    builder: &'a GraphBuilder,
    /// The condition region and the body region.
    pub regions: [RegionId; 2],
}

#[derive(Clone)]
pub struct LoopCarriedValue<'a> {
    initial_value: ImportedValue<'a>,
    /// The variable's argument in the condition region and in the body region. `None` if the value is
    /// loop-invariant or is not a tensor.
    region_arguments: Option<[Expr<'a>; 2]>,
}

impl<'a> LoopCarriedValue<'a> {
    /// The `region` values for `get_value_in`.
    pub const CONDITION: usize = 0;
    pub const BODY: usize = 1;

    pub fn get_value_in(&self, region: usize) -> ImportedValue<'a> {
        self.region_arguments.map_or(self.initial_value.clone(), |arguments| {
            ImportedValue::Tensor(arguments[region])
        })
    }

    fn to_loop_variable(
        &self,
        region_arguments: [Expr<'a>; 2],
        next_value: &ImportedValue<'a>,
    ) -> Result<LoopVariable<'a>> {
        let initial_value = self.initial_value.as_tensor()?;
        // A graph with an unknown value is discarded, so any value of the same type can be substituted.
        let next_value = if next_value.is_unknown() {
            region_arguments[Self::BODY]
        } else {
            next_value.as_tensor()?
        };
        Ok(LoopVariable { initial_value, region_arguments, next_value })
    }
}

impl<'a> LoopBuilder<'a> {
    pub fn new(builder: &'a GraphBuilder) -> LoopBuilder<'a> {
        LoopBuilder { builder, regions: builder.allocate_regions() }
    }

    pub fn add_variable(
        &self,
        initial_value: ImportedValue<'a>,
        is_invariant: bool,
    ) -> LoopCarriedValue<'a> {
        let tensor = initial_value.as_tensor().ok().filter(|_| !is_invariant);
        LoopCarriedValue {
            region_arguments: tensor
                .map(|tensor| self.builder.add_region_arguments(self.regions, &tensor.ty())),
            initial_value,
        }
    }

    /// Adds the loop to the graph. `variables` pairs each variable with its next value. Returns their
    /// final values.
    pub fn finish(
        &self,
        checks: &RuntimeChecks<'a>,
        scopes: &[Scope<'a>],
        condition: &ImportedValue<'a>,
        variables: Vec<(LoopCarriedValue<'a>, ImportedValue<'a>)>,
    ) -> Result<Vec<ImportedValue<'a>>> {
        let to_loop_variable =
            |(variable, next_value): &(LoopCarriedValue<'a>, ImportedValue<'a>)| {
                Some(variable.to_loop_variable(variable.region_arguments?, next_value))
            };
        let mut loop_variables =
            variables.iter().filter_map(to_loop_variable).collect::<Result<Vec<_>>>()?;
        if condition.is_unknown() {
            return Ok(vec![ImportedValue::Unknown; variables.len()]);
        }
        // Without these two extra conditions, a loop that TensorFlow would not reach, or would leave
        // with an error, might never terminate.
        let mut condition = condition.as_tensor()?.to_predicate();
        if let Some(is_reached) = checks.compute_reachability(scopes) {
            condition = condition & is_reached;
        }
        let status = self.carry_status(checks, &mut loop_variables);
        if let Some(status) = status {
            condition = condition & status.equals(0.0);
        }
        let results = self.builder.add_while(self.regions, condition, &loop_variables, status)?;
        if status.is_some() {
            checks.merge_status(scopes, results[loop_variables.len()])?;
        }
        let mut results = results.into_iter();
        let get_final_value =
            |(variable, next_value): (LoopCarriedValue<'a>, ImportedValue<'a>)| match (
                variable.region_arguments.and_then(|_| results.next()),
                variable.initial_value,
            ) {
                (Some(result), _) => ImportedValue::Tensor(result),
                (None, ImportedValue::UnshapedList(..)) => next_value,
                (None, initial_value) => initial_value,
            };
        Ok(variables.into_iter().map(get_final_value).collect())
    }

    /// Returns the status of the loop's run-time checks, as a value of the condition region. The body's
    /// status reaches that region through an extra loop variable.
    fn carry_status(
        &self,
        checks: &RuntimeChecks<'a>,
        variables: &mut Vec<LoopVariable<'a>>,
    ) -> Option<Expr<'a>> {
        let [condition_status, body_status] = self.regions.map(|region| checks.take_status(region));
        let carried_status = body_status.map(|next_value| {
            let initial_value = self.builder.add_scalar(DType::Int32, Scalar::Integer(0));
            let region_arguments =
                self.builder.add_region_arguments(self.regions, &initial_value.ty());
            variables.push(LoopVariable { initial_value, region_arguments, next_value });
            region_arguments[LoopCarriedValue::CONDITION]
        });
        carried_status.into_iter().chain(condition_status).reduce(select_first_failure)
    }
}
