//! The LLVM options that each action sets, or that it needs to be unset.

use abc_plan::{Action, Effect, Recipe, Stage, Transform};

use super::polly;
use crate::options::{self, OptionOverrides};

/// Instruction selection drops `!unpredictable` from many selects, such as those on a quiet float
/// comparison, and this pass would then undo an if-conversion.
const KEEP_CMOVS: (&str, &str) = ("x86-cmov-converter", "false");

/// Whether the user has set one of the options of `action` with `-mllvm`. The action is then
/// rejected, so that the user's value applies.
pub fn conflicts_with_user_options(action: Action) -> bool {
    let is_set = |(name, _): &(&str, &str)| !options::is_unset(name);
    match action.effect() {
        Effect::RunPasses(_, settings) | Effect::SetOptions(settings) => {
            settings.iter().any(is_set)
        }
        Effect::RunPolly(steps) => {
            let mut settings =
                steps.iter().flat_map(|(_, settings)| *settings).chain(polly::COMMON_OPTIONS);
            !options::is_unset("polly") || settings.any(is_set)
        }
        Effect::Transform(Transform::Branchless | Transform::Compact, _) => is_set(&KEEP_CMOVS),
        // With IPRA, callers would assume that the baseline body clobbers only the clone's
        // registers.
        Effect::Clone => !options::is_unset("enable-ipra"),
        _ => false,
    }
}

/// Sets the options of `recipe` for LLVM's own passes of `stage`.
pub fn override_stage_options(recipe: &Recipe, stage: Stage) -> OptionOverrides {
    let settings = recipe.actions_at(stage).flat_map(|action| match action.effect() {
        // The loop's metadata has the hint. A forced width must still not reorder a reduction.
        _ if action.site().is_some() && action.stem() == "width" => {
            &[("hints-allow-reordering", "false")][..]
        }
        _ if action.site().is_some() => &[][..],
        Effect::SetOptions(settings) => settings,
        _ => &[],
    });
    let keeps_cmovs = stage == Stage::Backend
        && recipe.iter().any(|action| {
            matches!(
                action.effect(),
                Effect::Transform(Transform::Branchless | Transform::Compact, _)
            )
        });
    OptionOverrides::new(settings.chain(keeps_cmovs.then_some(&KEEP_CMOVS)))
}
