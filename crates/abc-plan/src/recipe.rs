//! Recipes, and their textual forms.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Action, Features, Stage};

/// One function's actions, in order. The empty recipe is exactly the baseline pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<Action>")]
pub struct Recipe(Vec<Action>);

impl Recipe {
    /// The maximum action count of a recipe that is parsed or deserialised.
    pub const MAX_LENGTH: usize = 64;

    pub fn push(&mut self, action: Action) {
        self.0.push(action);
    }

    /// The inverse of [`Recipe::from_str`].
    pub fn to_comma_separated(&self) -> String {
        self.iter().map(Action::to_string).collect::<Vec<_>>().join(",")
    }

    pub fn filter_applicable(&self, features: &Features) -> Recipe {
        self.iter().copied().filter(|action| action.is_applicable_to(features)).collect()
    }

    pub fn actions_at(&self, stage: Stage) -> impl Iterator<Item = Action> {
        self.0.iter().copied().filter(move |action| action.stage() == stage)
    }
}

impl Deref for Recipe {
    type Target = [Action];

    fn deref(&self) -> &[Action] {
        &self.0
    }
}

impl TryFrom<Vec<Action>> for Recipe {
    type Error = Error;

    fn try_from(actions: Vec<Action>) -> Result<Self> {
        let (length, limit) = (actions.len(), Self::MAX_LENGTH);
        ensure!(length <= limit, "a recipe of {length} actions is over the limit of {limit}");
        Ok(Recipe(actions))
    }
}

impl FromIterator<Action> for Recipe {
    fn from_iter<I: IntoIterator<Item = Action>>(actions: I) -> Self {
        Recipe(actions.into_iter().collect())
    }
}

/// Parses a comma-separated list of actions.
impl FromStr for Recipe {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        names.map(str::parse).collect::<Result<Vec<Action>>>()?.try_into()
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = self.iter().map(Action::to_string).collect();
        f.write_str(&if names.is_empty() { "baseline".to_owned() } else { names.join(", ") })
    }
}
