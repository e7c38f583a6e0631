//! The ways in which concurrent items can share a variable.

use std::fmt;

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SharingMode {
    ReadOnly,
    /// The items provably access disjoint elements.
    Disjoint,
    /// The items' elements are probably disjoint. The kernel checks it, for each block of
    /// `granularity` bytes, and aborts on a data race.
    RuntimeChecked {
        granularity: u64,
    },
    /// The user asserts that the items' elements are disjoint.
    AssumedDisjoint,
    /// Every load only feeds an `operator` whose result is stored back to the same address.
    Reduction {
        operator: ReductionOperator,
        c_type: &'static str,
    },
    /// It is never read, and every store writes the same constant.
    ConstantStore,
    /// A scalar that each item writes before reading it, as with OpenMP's `lastprivate`.
    LastPrivate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReductionOperator {
    Sum,
    Min,
    Max,
}

impl ReductionOperator {
    fn name(self) -> &'static str {
        match self {
            ReductionOperator::Sum => "sum",
            ReductionOperator::Min => "min",
            ReductionOperator::Max => "max",
        }
    }

    /// Returns the name of its struct in `abc_kernel.h`.
    pub fn format_c_name(self) -> String {
        format!("abc_{}", self.name())
    }
}

impl SharingMode {
    fn is_floating_point_sum(self) -> bool {
        matches!(
            self,
            Self::Reduction { operator: ReductionOperator::Sum, c_type: "float" | "double" }
        )
    }
}

impl fmt::Display for SharingMode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ReadOnly => "read-only",
            Self::Disjoint => "disjoint",
            Self::RuntimeChecked { .. } => {
                "disjoint, checked at run time (--independent removes the check)"
            }
            Self::AssumedDisjoint => "disjoint, as asserted by --independent",
            _ if self.is_floating_point_sum() => "sum reduction; its rounding depends on the order",
            Self::Reduction { operator, .. } => return write!(f, "{} reduction", operator.name()),
            Self::ConstantStore => "constant store",
            Self::LastPrivate => "last-private",
        })
    }
}

/// These strings are the values of `treatment` in `--json` output, and must not change.
impl Serialize for SharingMode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let label = match self {
            Self::ReadOnly => "only read",
            Self::Disjoint => "each item has its own part",
            Self::RuntimeChecked { .. } => {
                "each item has its own part, which the kernel checks unless you add --independent"
            }
            Self::AssumedDisjoint => "independent, as you say",
            _ if self.is_floating_point_sum() => "a sum, whose rounding depends on the order",
            Self::Reduction { operator, .. } => {
                return serializer.collect_str(&format_args!("a {}", operator.name()));
            }
            Self::ConstantStore => "a flag",
            Self::LastPrivate => "scratch; the last item's value stays",
        };
        serializer.serialize_str(label)
    }
}
