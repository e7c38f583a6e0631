//! The native part of `abc_compiler.CompilerEnv`.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use abc_measure::ExecutionContext;
use abc_plan::Feature;
use abc_train::env::{self, StepResult};
use pyo3::prelude::*;

use crate::conversion::{parse_variant, run_detached};

#[pyclass(frozen, module = "abc_compiler._native")]
pub struct Environment(Mutex<env::Environment>);

/// The `info` dictionary. The field names are its keys.
#[derive(IntoPyObject)]
struct Info {
    function: String,
    recipe: Vec<&'static str>,
    saving: f64,
    bytes: Option<u32>,
}

impl Environment {
    fn lock(&self) -> MutexGuard<'_, env::Environment> {
        self.0.lock().expect("an earlier call panicked")
    }
}

#[pymethods]
impl Environment {
    #[new]
    fn new(py: Python, paths: Vec<PathBuf>, objective: &str, flags: Vec<String>) -> PyResult<Self> {
        let open = || {
            env::Environment::open(
                &paths,
                parse_variant(objective)?,
                &flags,
                &ExecutionContext::default(),
            )
        };
        Ok(Environment(Mutex::new(run_detached(py, open)?)))
    }

    /// Each function's name, source file and baseline size in bytes.
    fn list_functions(&self) -> Vec<(String, PathBuf, u32)> {
        let inner = self.lock();
        let functions = inner.functions.iter();
        functions
            .map(|function| {
                (function.entry.name.clone(), function.source.clone(), function.baseline_bytes)
            })
            .collect()
    }

    fn list_actions(&self) -> Vec<&'static str> {
        self.lock().actions.iter().map(|action| action.name()).collect()
    }

    #[staticmethod]
    fn list_features() -> Vec<&'static str> {
        Feature::list_learned().map(Into::into).collect()
    }

    fn find_function(&self, py: Python, name: &str) -> PyResult<usize> {
        run_detached(py, || self.lock().find_function(name))
    }

    fn reset(&self, py: Python, function: usize) -> PyResult<()> {
        run_detached(py, || self.lock().reset(function))
    }

    fn step(&self, py: Python, action: usize) -> PyResult<(f64, bool, Option<String>)> {
        let StepResult { reward, is_terminal, rejection_reason: refusal } =
            run_detached(py, || self.lock().step(action))?;
        Ok((reward, is_terminal, refusal))
    }

    fn get_observation(&self) -> Vec<f32> {
        self.lock().observation()
    }

    fn get_upper_bounds(&self) -> Vec<f32> {
        self.lock().observation_upper_bounds()
    }

    fn get_action_mask(&self) -> Vec<bool> {
        self.lock().action_mask()
    }

    fn get_info(&self) -> Info {
        let inner = self.lock();
        Info {
            function: inner.functions[inner.function_index].entry.name.clone(),
            recipe: inner.recipe.iter().map(|action| action.name()).collect(),
            saving: inner.score.reduction,
            bytes: inner.score.bytes,
        }
    }

    fn save_plan(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run_detached(py, || self.lock().build_best_plan()?.save(&path))
    }
}
