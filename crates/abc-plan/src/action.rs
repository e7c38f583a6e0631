//! Actions, with their legality and applicability rules, and sets of actions.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::catalogue::{ActionDefinition, CATALOGUE};
use crate::{ActionFamily, CallSiteFilter, Effect, Feature, Features, SiteId, Stage};

/// One change to how a function is optimised: an entry of the catalogue, and optionally the one site
/// that it applies to. Files store it as `NAME` or `NAME@SITE`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Action {
    index: u8,
    site: Option<SiteId>,
}

impl Action {
    pub const COUNT: usize = CATALOGUE.len();

    pub fn all() -> impl Iterator<Item = Action> {
        (0..Self::COUNT as u8).map(|index| Action { index, site: None })
    }

    /// `None` means every site that the action matches.
    pub fn site(self) -> Option<SiteId> {
        self.site
    }

    pub fn with_site(self, site: Option<SiteId>) -> Action {
        Action { site, ..self }
    }

    /// Whether the action can be restricted to one site.
    pub fn accepts_site(self) -> bool {
        let is_rewrite = matches!(
            self.effect(),
            Effect::Transform(..)
                | Effect::RunPolly(_)
                | Effect::Inline { call_sites: CallSiteFilter::All, .. }
        );
        is_rewrite || self.get_loop_hint().is_some()
    }

    /// The loop property and its value that carry out the action at one site.
    pub fn get_loop_hint(self) -> Option<(&'static str, u32)> {
        Some(match self.name().split_once('=')? {
            ("skip", "vectorize") => ("llvm.loop.isvectorized", 1),
            ("skip", "unroll") => ("llvm.loop.unroll.disable", 1),
            ("unroll", count) => ("llvm.loop.unroll.count", count.parse().ok()?),
            ("width", count) => ("llvm.loop.vectorize.width", count.parse().ok()?),
            ("interleave", count) => ("llvm.loop.interleave.count", count.parse().ok()?),
            ("align-loops", bytes) => ("llvm.loop.align", bytes.parse().ok()?),
            _ => return None,
        })
    }

    fn definition(self) -> &'static ActionDefinition {
        &CATALOGUE[self.index()]
    }

    pub fn index(self) -> usize {
        self.index.into()
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// The name without its parameter: `unroll` for `unroll=4`.
    pub fn stem(self) -> &'static str {
        self.name().split_once('=').map_or(self.name(), |(stem, _)| stem)
    }

    pub fn family(self) -> ActionFamily {
        self.definition().family
    }

    pub fn stage(self) -> Stage {
        self.definition().stage
    }

    pub fn effect(self) -> Effect {
        self.definition().effect
    }

    pub fn description(self) -> &'static str {
        self.definition().description
    }

    /// The action that is applied in place of this one. Stored plans and models name AVX-512 clones,
    /// for which LLVM 22 generates wrong code, so those are aliases of `clone`.
    pub fn resolve_alias(self) -> Action {
        let is_clone = |action: &Action| action.family() == ActionFamily::Clone;
        Action::all().find(is_clone).filter(|_| is_clone(&self)).unwrap_or(self)
    }

    pub fn is_alias(self) -> bool {
        self.family() == ActionFamily::Clone && self.resolve_alias() != self
    }

    /// False for a clone that the host CPU cannot run.
    pub fn is_supported_by_host(self) -> bool {
        self.family() != ActionFamily::Clone
            || (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2"))
    }

    /// Whether it runs passes on the IR itself, so that its position in a recipe matters.
    pub fn rewrites_ir(self) -> bool {
        matches!(
            self.effect(),
            Effect::Inline { .. }
                | Effect::RunPasses(..)
                | Effect::RunPolly(_)
                | Effect::Transform(..)
        )
    }

    /// Whether it may move work from the function's callees into the function.
    pub fn inlines_callees(self) -> bool {
        match self.effect() {
            Effect::Transform(transform, _) => transform.inlines_callees(),
            _ => self.family() == ActionFamily::Inlining,
        }
    }

    /// Whether it trades code size for speed by duplicating code.
    pub fn duplicates_code(self) -> bool {
        matches!(
            self.family(),
            ActionFamily::Inlining
                | ActionFamily::Clone
                | ActionFamily::Nest
                | ActionFamily::Transform
        )
    }

    /// LLVM has miscompiled tail-folded loops in functions with `llvm.assume`.
    pub fn requires_dropping_assumes(self) -> bool {
        self.name() == "remainder=masked"
    }

    /// Whether the action is legal for a function with `features`. This restricts plans as well as models.
    pub fn is_legal_for(self, features: &Features) -> bool {
        let is_excluded = (self.duplicates_code() && features[Feature::SizeLevel] > 0)
            || (matches!(self.effect(), Effect::SetBranchWeights)
                && features[Feature::IsProfiled] > 0);
        let guard = match (self.effect(), self.stage()) {
            _ if is_excluded => return false,
            (_, Stage::Early) => Feature::AllowsEarlyActions,
            (Effect::Clone, _) => Feature::AllowsClone,
            (Effect::RunPolly(_) | Effect::Transform(..), _)
                if features[Feature::AllowsSiteRewrite] > 0 =>
            {
                return true;
            }
            (
                Effect::Inline { .. }
                | Effect::RunPasses(..)
                | Effect::RunPolly(_)
                | Effect::Transform(..)
                | Effect::AddAttribute(..),
                _,
            ) => Feature::AllowsIrRewrite,
            (Effect::TuneCpu(_), _) => Feature::AllowsCpuTuning,
            (_, Stage::Middle) => Feature::AllowsMiddleActions,
            (_, Stage::Backend) => return true,
        };
        features[guard] > 0
    }

    /// Whether the action is legal, can change the function and is not a known regression. Models and
    /// the tuner choose only such actions.
    pub fn is_applicable_to(self, features: &Features) -> bool {
        // With AVX2, LLVM vectorises loops of 128-bit multiplications, which no vector instruction computes.
        let is_known_regression =
            self.family() == ActionFamily::Clone && features[Feature::WideMultiplyFraction] > 0;
        self.is_legal_for(features)
            && features[self.definition().required_feature] > 0
            && !is_known_regression
            && !self.is_alias()
    }

    /// Whether the two actions are equal, or are two values of one setting, at a common site.
    pub fn conflicts_with(self, other: Action) -> bool {
        static CONFLICTS: LazyLock<Vec<ActionSet>> = LazyLock::new(|| {
            let stems: Vec<_> = Action::all().map(Action::stem).collect();
            let list_conflicts = |action: Action| {
                let stem = stems[action.index()];
                let is_composable =
                    matches!(action.effect(), Effect::RunPasses(..)) || stem == "skip";
                Action::all()
                    .filter(|&other| {
                        other == action || (!is_composable && stems[other.index()] == stem)
                    })
                    .collect()
            };
            Action::all().map(list_conflicts).collect()
        });
        let share_site = self.site.zip(other.site).is_none_or(|(site, other)| site == other);
        share_site && CONFLICTS[self.index()].contains(other)
    }
}

impl FromStr for Action {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, site) =
            text.split_once('@').map_or((text, None), |(name, site)| (name, Some(site)));
        let action = Action::all()
            .find(|action| action.name() == name)
            .with_context(|| describe_unknown_action(name))?;
        ensure!(
            site.is_none() || action.accepts_site(),
            "`{name}` applies to a whole function: remove the site from `{text}`"
        );
        Ok(action.with_site(site.map(str::parse).transpose()?))
    }
}

fn describe_unknown_action(name: &str) -> String {
    let stem = name.split('=').next().unwrap_or(name).trim();
    let alternatives: Vec<_> =
        Action::all().filter(|action| action.stem() == stem).map(Action::name).collect();
    if alternatives.is_empty() {
        format!("unknown action `{name}`; `abc actions` lists them")
    } else {
        format!("unknown action `{name}`; choose from {}", alternatives.join(", "))
    }
}

impl TryFrom<String> for Action {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl From<Action> for String {
    fn from(action: Action) -> String {
        action.to_string()
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())?;
        self.site.map_or(Ok(()), |site| write!(f, "@{site}"))
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A bit set of actions, whatever their sites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ActionSet([u64; 4]);

const _: () = assert!(Action::COUNT <= u8::MAX as usize);

impl ActionSet {
    pub fn contains(self, action: Action) -> bool {
        self.0[action.index() / 64] >> (action.index() % 64) & 1 == 1
    }
}

impl FromIterator<Action> for ActionSet {
    fn from_iter<I: IntoIterator<Item = Action>>(actions: I) -> Self {
        let mut words = [0; _];
        for action in actions {
            words[action.index() / 64] |= 1 << (action.index() % 64);
        }
        ActionSet(words)
    }
}

/// Parses a comma-separated list of action names. A stem, such as `unroll`, means all of its values.
impl FromStr for ActionSet {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let mut actions = Vec::new();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let is_named = |action: &Action| action.name() == name || action.stem() == name;
            ensure!(Action::all().any(|action| is_named(&action)), describe_unknown_action(name));
            actions.extend(Action::all().filter(is_named));
        }
        Ok(actions.into_iter().collect())
    }
}
