//! The result of a check, as text and as JSON.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use abc_report::Table;
use serde::Serialize;

/// In increasing order of severity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    #[default]
    Equal,
    /// No difference was found, but something could not be compared.
    Unchecked,
    Differs,
}

#[derive(Default, Serialize)]
pub struct CheckReport {
    #[serde(rename = "verdict")]
    pub status: CheckStatus,
    /// With callees before their callers.
    pub routines: Vec<RoutineReport>,
    /// `None` if there was no whole-program run.
    #[serde(rename = "program")]
    pub program_status: Option<CheckStatus>,
    /// The failure of the first routine that differs, or else of the whole program.
    pub failure: Option<CheckFailure>,
    /// What was not captured or not compared, and why.
    pub notes: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct RoutineReport {
    pub name: String,
    #[serde(rename = "calls")]
    pub call_count: u64,
    #[serde(rename = "captured")]
    pub captured_count: u64,
    #[serde(rename = "compared")]
    pub compared_count: u64,
    /// `None` if there is no port.
    #[serde(rename = "verdict")]
    pub status: Option<CheckStatus>,
    /// Set if the replay is unchecked, but the whole-program comparison depends on the results.
    pub is_covered_by_program: bool,
    #[serde(skip)]
    pub(super) routine_index: usize,
    /// The variables that a replay of the Fortran does not reproduce. `None` stands for all of the
    /// routine's results, if that replay does not finish.
    #[serde(skip)]
    pub(super) nondeterministic_variables: BTreeSet<Option<String>>,
}

#[derive(Default, Serialize)]
pub struct CheckFailure {
    /// Completes "The port differs in …", such as `call 1 of relax`.
    #[serde(rename = "subject")]
    pub scope: String,
    pub routine: Option<String>,
    pub checkpoint: Option<String>,
    /// The number of the call, or of the pass through the checkpoint, from 1.
    #[serde(rename = "call")]
    pub call_number: Option<u64>,
    pub workload: String,
    /// Completes "It …", such as `crashes with signal 11`.
    #[serde(rename = "event")]
    pub abnormal_behavior: Option<String>,
    pub differences: Vec<Difference>,
    pub hints: Vec<String>,
}

/// All the differing elements of one variable, or the differing lines of one output stream.
#[derive(Serialize)]
pub struct Difference {
    pub variable: String,
    /// Such as `COMMON /grid/`, `argument` or `standard output`.
    #[serde(rename = "home")]
    pub storage_class: String,
    #[serde(rename = "at")]
    pub first_element: String,
    /// The Fortran's value of the first element.
    #[serde(rename = "fortran")]
    pub expected: String,
    /// The port's value of the first element.
    #[serde(rename = "port")]
    pub actual: String,
    pub count: u64,
    /// The likely cause, such as a transposed array.
    #[serde(rename = "pattern")]
    pub diagnosis: Option<String>,
}

impl Difference {
    /// A single differing element.
    pub(super) fn new(
        storage_class: &str,
        variable: &str,
        element: &str,
        [expected, actual]: [String; 2],
    ) -> Self {
        Difference {
            variable: variable.to_owned(),
            storage_class: storage_class.to_owned(),
            first_element: element.to_owned(),
            expected,
            actual,
            count: 1,
            diagnosis: None,
        }
    }

    pub(super) fn has_same_variable(&self, other: &Difference) -> bool {
        self.variable == other.variable && self.storage_class == other.storage_class
    }
}

impl CheckStatus {
    pub fn to_exit_code(self) -> u8 {
        match self {
            CheckStatus::Equal => 0,
            CheckStatus::Differs => 1,
            CheckStatus::Unchecked => 2,
        }
    }
}

impl CheckReport {
    /// Removes duplicate notes, and sets the overall status to the most severe one.
    pub(super) fn finalize(&mut self) {
        let mut unique_notes = HashSet::new();
        self.notes.retain(|note| unique_notes.insert(note.clone()));
        let routines = self.routines.iter().filter(|routine| !routine.is_covered_by_program);
        let statuses = routines.filter_map(|routine| routine.status).chain(self.program_status);
        self.status = statuses.max().unwrap_or_default();
    }
}

fn format_status(status: Option<CheckStatus>) -> &'static str {
    match status {
        Some(CheckStatus::Equal) => "equal",
        Some(CheckStatus::Unchecked) => "unchecked",
        Some(CheckStatus::Differs) => "differs",
        None => "saved",
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut table = Table::new(["routine", "calls", "captured", "compared", "result"])
            .with_numeric_columns();
        for routine in &self.routines {
            table.add_row([
                routine.name.clone(),
                routine.call_count.to_string(),
                routine.captured_count.to_string(),
                routine.compared_count.to_string(),
                format_status(routine.status).to_owned(),
            ]);
        }
        if self.program_status.is_some() {
            let status = format_status(self.program_status);
            table.add_row(["whole program", "", "", "", status].map(str::to_owned));
        }
        write!(f, "{table}")?;
        if let Some(failure) = &self.failure {
            write!(f, "\n\n{failure}")?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nNote: {note}"))
    }
}

impl fmt::Display for CheckFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "The port differs in {}", self.scope)?;
        if !self.workload.is_empty() {
            write!(f, ", on the workload `{}`", self.workload)?;
        }
        write!(f, ".")?;
        if let Some(behavior) = &self.abnormal_behavior {
            write!(f, " It {behavior}")?;
        }
        if !self.differences.is_empty() {
            let mut table =
                Table::new(["variable", "storage", "first difference", "Fortran", "port", "count"]);
            for difference in &self.differences {
                let Difference { variable, storage_class, first_element, expected, actual, .. } =
                    difference;
                let count = &difference.count.to_string();
                table.add_row(
                    [variable, storage_class, first_element, expected, actual, count]
                        .map(String::clone),
                );
            }
            writeln!(f, "\n\n{table}")?;
        }
        for Difference { variable, diagnosis, .. } in &self.differences {
            if let Some(diagnosis) = diagnosis {
                write!(f, "\n{variable}: {diagnosis}.")?;
            }
        }
        self.hints.iter().try_for_each(|hint| write!(f, "\n{hint}"))
    }
}
