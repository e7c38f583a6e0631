//! A kernel's tunable parameters, and configurations: one value for each parameter.

use std::collections::BTreeMap;
use std::fmt;

use abc_search::{Axis, GridPoint};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a value must be a number, true, false or a string")]
pub enum ParameterValue {
    Integer(i64),
    Float(f64),
    Bool(bool),
    String(String),
}

impl ParameterValue {
    fn as_number(&self) -> Option<f64> {
        match *self {
            ParameterValue::Integer(value) => Some(value as f64),
            ParameterValue::Float(value) => Some(value),
            _ => None,
        }
    }

    /// Rejects names and values that could break out of a `#define`.
    pub(crate) fn validate(&self, name: &str) -> Result<()> {
        ensure!(is_identifier(name), "the name {name:?} is not a valid C identifier");
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "_ .+-".contains(character);
        ensure!(
            self.to_string().chars().all(is_allowed) && self.as_number().is_none_or(f64::is_finite),
            "{name} has the value {:?}; expected a finite number, or a string of letters, digits, spaces and `_.+-`",
            self.to_string()
        );
        Ok(())
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|character: char| !character.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// Formats the value as C source code.
impl fmt::Display for ParameterValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ParameterValue::Integer(value) => write!(f, "{value}"),
            ParameterValue::Float(value) => write!(f, "{value:?}"),
            ParameterValue::Bool(value) => write!(f, "{}", u8::from(*value)),
            ParameterValue::String(value) => write!(f, "{value}"),
        }
    }
}

/// Parameter values by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Configuration(pub BTreeMap<String, ParameterValue>);

impl Configuration {
    pub fn to_c_defines(&self) -> String {
        self.0.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect()
    }
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        write!(f, "{}", pairs.join(", "))
    }
}

/// The allowed values of each parameter. A [`GridPoint`] holds an index into each, in name order.
pub struct ParameterSpace(BTreeMap<String, Parameter>);

struct Parameter {
    /// Without duplicates, and with numbers in ascending order.
    values: Vec<ParameterValue>,
    default_index: usize,
}

impl Parameter {
    fn new(name: &str, mut values: Vec<ParameterValue>) -> Result<Parameter> {
        values.iter().try_for_each(|value| value.validate(name))?;
        let default =
            values.first().with_context(|| format!("the parameter {name} has no values"))?.clone();
        let sort_key = |value: &ParameterValue| (value.as_number(), value.to_string());
        values
            .sort_by(|a, b| sort_key(a).partial_cmp(&sort_key(b)).expect("the numbers are finite"));
        values.dedup();
        let default_index = values
            .iter()
            .position(|value| *value == default)
            .expect("`dedup` keeps one of each value");
        Ok(Parameter { values, default_index })
    }

    fn to_axis(&self) -> Axis {
        let is_ordered = self.values.iter().all(|value| value.as_number().is_some());
        Axis { length: self.values.len(), is_ordered }
    }
}

impl ParameterSpace {
    /// The first value of each list is that parameter's default.
    pub fn new(
        value_lists: impl IntoIterator<Item = (String, Vec<ParameterValue>)>,
    ) -> Result<ParameterSpace> {
        let parameters = value_lists
            .into_iter()
            .map(|(name, values)| Parameter::new(&name, values).map(|parameter| (name, parameter)));
        Ok(ParameterSpace(parameters.collect::<Result<_>>()?))
    }

    pub(crate) fn list_axes(&self) -> Vec<Axis> {
        self.0.values().map(Parameter::to_axis).collect()
    }

    pub(crate) fn get_default_point(&self) -> GridPoint {
        self.0.values().map(|parameter| parameter.default_index).collect()
    }

    pub(crate) fn get_default_configuration(&self) -> Configuration {
        self.get_configuration(&self.get_default_point())
    }

    pub(crate) fn get_configuration(&self, point: &GridPoint) -> Configuration {
        let entries = self.0.iter().zip(point);
        Configuration(
            entries
                .map(|((name, parameter), &index)| (name.clone(), parameter.values[index].clone()))
                .collect(),
        )
    }

    /// `None` if `configuration` lacks a parameter, or has a value that is not in the space.
    pub(crate) fn find_point(&self, configuration: &Configuration) -> Option<GridPoint> {
        let find_index = |(name, parameter): (&String, &Parameter)| {
            parameter.values.iter().position(|value| configuration.0.get(name) == Some(value))
        };
        self.0.iter().map(find_index).collect()
    }
}
