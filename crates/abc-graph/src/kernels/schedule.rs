//! The tunable parameters of one kernel.

use abc_plan::Recipe;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// The field names are keys of the graph plan format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// The number of rows in a register tile.
    pub rows: usize,
    /// The number of vectors in each row.
    pub vectors: usize,
    /// The unroll factor of the innermost reduction loop.
    pub unroll: usize,
    /// Whether all tiles that read one panel are computed before those of the next panel.
    pub by_panels: bool,
    /// Whether the next panel is prefetched. It has an effect only with `by_panels`.
    pub prefetch: bool,
    /// Whether the tiles are divided among the threads.
    pub threads: bool,
    /// Whether the epilogue is applied in registers. Otherwise it becomes a separate kernel.
    pub fuse: bool,
    /// The actions for abc's LLVM pipeline. With `None`, abc's optimization model selects them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Recipe>,
}

impl Schedule {
    pub const MAX_ROWS: usize = 16;
    pub const MAX_VECTORS: usize = 8;
    pub const MAX_UNROLL: usize = 8;

    pub fn validate(&self) -> Result<()> {
        for (name, value, max) in [
            ("rows", self.rows, Self::MAX_ROWS),
            ("vectors", self.vectors, Self::MAX_VECTORS),
            ("unroll", self.unroll, Self::MAX_UNROLL),
        ] {
            ensure!((1..=max).contains(&value), "`{name}` is {value}, but must be from 1 to {max}");
        }
        Ok(())
    }
}
