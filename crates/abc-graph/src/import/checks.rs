//! Run-time checks: the conditions under which TensorFlow raises an error.
//!
//! Ops are pure, so the outcome of a check is a value too: an int32 status that is 0 or the 1-based
//! index of a message. The graph and each loop region have one status, which holds their first
//! failure. A graph with no check that depends on its inputs has no status.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::scope::{Scope, find_region, list_branches};
use crate::ir::{Expr, RegionId, ScalarOp, StatusOutput};
use crate::{DType, Scalar};

pub fn select_first_failure<'a>(earlier: Expr<'a>, later: Expr<'a>) -> Expr<'a> {
    earlier.equals(0.0).select(later, earlier)
}

#[derive(Default)]
pub struct RuntimeChecks<'a> {
    messages: RefCell<Vec<String>>,
    /// The status of each loop region. The key `None` is the top level of the graph.
    statuses: RefCell<BTreeMap<Option<RegionId>, Expr<'a>>>,
}

impl<'a> RuntimeChecks<'a> {
    /// Makes the run fail with `message` if `scopes` are entered and any element of `is_valid` is false.
    pub fn add_check(
        &self,
        scopes: &[Scope<'a>],
        is_valid: Expr<'a>,
        message: String,
    ) -> Result<()> {
        let all_valid = is_valid
            .reshape(&[is_valid.element_count()])?
            .reduce(ScalarOp::Minimum, &[0])?
            .reshape(&[])?;
        if all_valid.as_scalar() == Some(Scalar::Integer(1)) {
            return Ok(());
        }
        let mut messages = self.messages.borrow_mut();
        messages.push(message);
        let failure_code =
            all_valid.builder.add_scalar(DType::Int32, Scalar::Integer(messages.len() as i64));
        self.merge_status(scopes, all_valid.select(failure_code.scalar_like(0.0), failure_code))
    }

    /// Merges the status of a check or of a loop into the status of the enclosing region.
    pub fn merge_status(&self, scopes: &[Scope<'a>], mut status: Expr<'a>) -> Result<()> {
        for (condition, polarity) in list_branches(scopes) {
            let success = status.scalar_like(0.0);
            let [on_true, on_false] = if polarity { [status, success] } else { [success, status] };
            status = condition.if_else(on_true, on_false)?;
        }
        let mut statuses = self.statuses.borrow_mut();
        statuses
            .entry(find_region(scopes))
            .and_modify(|earlier| *earlier = select_first_failure(*earlier, status))
            .or_insert(status);
        Ok(())
    }

    pub fn take_status(&self, region: RegionId) -> Option<Expr<'a>> {
        self.statuses.borrow_mut().remove(&Some(region))
    }

    /// Whether TensorFlow would execute a node in `scopes`: its branches are taken, and no check has
    /// failed so far. `None` if it always would.
    pub fn compute_reachability(&self, scopes: &[Scope<'a>]) -> Option<Expr<'a>> {
        let status = self.statuses.borrow().get(&find_region(scopes)).copied();
        list_branches(scopes)
            .map(|(condition, polarity)| if polarity { condition } else { !condition })
            .chain(status.map(|status| status.equals(0.0)))
            .reduce(|a, b| a & b)
    }

    /// The graph's status. A failure that does not depend on the inputs is an import error.
    pub fn finish(&self) -> Result<Option<StatusOutput>> {
        let Some(status) = self.statuses.borrow_mut().remove(&None) else { return Ok(None) };
        let messages = self.messages.take();
        match status.as_scalar().map(Scalar::to_i64) {
            Some(0) => Ok(None),
            Some(failure_code) => bail!("{}", messages[failure_code as usize - 1]),
            None => Ok(Some(StatusOutput { output: status.to_graph_io("status"), messages })),
        }
    }
}
