//! The Python-style expressions in a spec, evaluated by MiniJinja.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use minijinja::value::Rest;
use minijinja::{Environment, Value};
use serde::Deserialize;

use crate::configuration::ParameterValue;

const MAX_EXPRESSION_LENGTH: usize = 1000;
const FUNCTIONS: [&str; 3] = ["min", "max", "ceil"];

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    environment.add_function("min", |values: Rest<Value>| flatten_lists(values).min());
    environment.add_function("max", |values: Rest<Value>| flatten_lists(values).max());
    environment.add_function("ceil", |value: f64| value.ceil() as i64);
    environment
});

/// Replaces each list by its items, so that both `min(a, b)` and `min([a, b])` work.
fn flatten_lists(values: Rest<Value>) -> impl Iterator<Item = Value> {
    values
        .0
        .into_iter()
        .flat_map(|value| value.try_iter().map_or_else(|_| vec![value.clone()], Iterator::collect))
}

#[derive(Deserialize)]
#[serde(try_from = "ParameterValue")]
pub(super) struct Expression {
    pub text: String,
    compiled: minijinja::Expression<'static, 'static>,
}

impl TryFrom<ParameterValue> for Expression {
    type Error = anyhow::Error;

    fn try_from(value: ParameterValue) -> Result<Expression> {
        let text = value.to_string();
        ensure!(
            text.len() <= MAX_EXPRESSION_LENGTH,
            "an expression has {} characters; the limit is {MAX_EXPRESSION_LENGTH}",
            text.len()
        );
        // MiniJinja would parse a brace as the end of a template tag.
        ensure!(!text.contains(['{', '}']), "cannot parse `{text}`: braces are not allowed");
        let compiled = ENVIRONMENT.compile_expression_owned(text.clone()).map_err(|error| {
            let reason = error.detail().unwrap_or_default();
            anyhow!("cannot parse `{text}`: {reason}. Expressions use Python's syntax, with `and`, `or` and `not`")
        })?;
        Ok(Expression { text, compiled })
    }
}

impl Expression {
    /// Fails if the expression uses a name that is not in `variables`. In the error message,
    /// `description` says which kind of name is allowed.
    pub fn check_variables(&self, variables: &Value, description: &str) -> Result<()> {
        let is_defined = |name: &String| {
            FUNCTIONS.contains(&name.as_str())
                || variables.get_attr(name).is_ok_and(|value| !value.is_undefined())
        };
        match self
            .compiled
            .undeclared_variables(false)
            .into_iter()
            .filter(|name| !is_defined(name))
            .min()
        {
            Some(name) => bail!("`{}` uses {name}, which is not {description}", self.text),
            None => Ok(()),
        }
    }

    pub fn evaluate(&self, variables: &Value) -> Result<Value> {
        self.compiled.eval(variables).map_err(|error| {
            anyhow!(
                "cannot evaluate `{}`: {}",
                self.text,
                error.detail().unwrap_or("invalid operation")
            )
        })
    }

    /// Evaluates a number of threads or elements. It is rounded up, so that it covers the data.
    pub fn evaluate_count(&self, variables: &Value) -> Result<usize> {
        let count = to_float(&self.evaluate(variables)?)?.ceil();
        ensure!(
            (1.0..=f64::from(u32::MAX)).contains(&count),
            "`{}` is {count}; expected a count from 1 to 2³² − 1",
            self.text
        );
        Ok(count as usize)
    }
}

pub(super) fn to_float(value: &Value) -> Result<f64> {
    let integer = || value.as_i64().map(|integer| integer as f64);
    f64::try_from(value.clone())
        .ok()
        .or_else(integer)
        .with_context(|| format!("{value:?} is not a number"))
}
