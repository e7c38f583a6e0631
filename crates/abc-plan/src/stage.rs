/// A point in the baseline pipeline at which actions are chosen and applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Stage {
    /// After the first clean-up of the front end's IR, before the inliner and simplification passes.
    Early,
    /// After the inliner and simplification passes, before the vectoriser.
    Middle,
    /// After the last IR pass, before code generation.
    Backend,
}

impl Stage {
    pub const ALL: [Stage; 3] = [Stage::Early, Stage::Middle, Stage::Backend];
}
