//! The compile worker: it compiles single functions and describes their code, for the trainer.
//!
//! It runs in a process that has loaded LLVM, but no compiler driver.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use abc_llvm::{ExtractedFunction, IsolatedFunction, Snapshot, TargetMachine};
use abc_plan::{
    Action, ActionSet, CandidateCode, Feature, Features, ModuleReport, Plan, PlanEntry,
    WorkerQuery, WorkerRequest,
};
use abc_policy::CompileSettings;
use anyhow::{Context, Result};

use crate::advisor::PlanOrModelAdvisor;
use crate::candidate::compile_candidate;
use crate::watchdog;

/// At `-Os` and `-Oz`, LLVM rarely inlines a larger function that has other callers.
const MAX_INLINED_INSTRUCTIONS: u32 = 40;
const TIMEOUT: Duration = Duration::from_secs(60);

struct Worker {
    size_machine: TargetMachine,
    /// By report directory.
    modules: HashMap<PathBuf, LoadedModule>,
    /// The last snapshot that was parsed, with its report directory.
    snapshot: Option<(PathBuf, Snapshot)>,
    /// By report directory, symbol, and whether it includes callees.
    isolated_functions: HashMap<(PathBuf, String, bool), IsolatedFunction>,
}

struct LoadedModule {
    bitcode: Vec<u8>,
    /// For each function that the baseline object defines, whether it is small enough to inline.
    is_inlinable_by_symbol: HashMap<String, bool>,
    extracted_functions: HashMap<String, ExtractedFunction>,
}

/// Reads one JSON [`WorkerRequest`] per line of stdin. For each, prints one line: a JSON `Result`
/// with the answer or an error message.
#[unsafe(no_mangle)]
extern "C" fn abc_serve_requests() {
    let mut worker = Worker {
        size_machine: TargetMachine::for_size(),
        modules: HashMap::new(),
        snapshot: None,
        isolated_functions: HashMap::new(),
    };
    for line in io::stdin().lines().map_while(Result::ok) {
        let response = worker.handle_request(&line).map_err(|error| format!("{error:#}"));
        println!("{}", serde_json::json!(response));
    }
}

impl Worker {
    fn handle_request(&mut self, line: &str) -> Result<serde_json::Value> {
        let request: WorkerRequest = serde_json::from_str(line)?;
        Ok(match &request.query {
            WorkerQuery::Size => self.measure_size(request)?.into(),
            WorkerQuery::Code { features, cpu_names } => {
                serde_json::to_value(self.describe_code(&request, features, cpu_names)?)?
            }
        })
    }

    fn measure_size(&mut self, request: WorkerRequest) -> Result<u64> {
        let WorkerRequest { report_directory, symbol, recipe, .. } = request;
        let module = match self.modules.entry(report_directory) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let module = LoadedModule::load(entry.key())?;
                entry.insert(module)
            }
        };
        let function = module.get_or_extract_function(&symbol)?;
        let entry = PlanEntry { name: symbol, file: None, structural_hash: None, recipe };
        let settings = CompileSettings {
            plan: Some(Plan::new(None, vec![entry])),
            model: None,
            disabled: ActionSet::default(),
            timeout: TIMEOUT,
        };
        let factory = Box::new(|| Box::new(PlanOrModelAdvisor::new(settings)) as _);
        let size = function.compute_code_size(&self.size_machine, factory);
        size.context("the compiled object has no symbol for the function")
    }

    fn describe_code(
        &mut self,
        request: &WorkerRequest,
        features: &Features,
        cpu_names: &[String],
    ) -> Result<CandidateCode> {
        let WorkerRequest { report_directory, symbol, recipe, .. } = request;
        watchdog::start_cpu_timer(TIMEOUT);
        let includes_callees = recipe.iter().copied().any(Action::inlines_callees);
        let key = (report_directory.clone(), symbol.clone(), includes_callees);
        if !self.isolated_functions.contains_key(&key) {
            let function =
                self.load_snapshot(report_directory)?.isolate_function(symbol, includes_callees);
            let function = function.with_context(|| format!("cannot isolate `{symbol}`"))?;
            self.isolated_functions.insert(key.clone(), function);
        }
        compile_candidate(&self.isolated_functions[&key], features, recipe, cpu_names)
            .with_context(|| format!("cannot compile `{symbol}` in isolation"))
    }

    fn load_snapshot(&mut self, directory: &Path) -> Result<&Snapshot> {
        let loaded = match self.snapshot.take().filter(|(loaded, _)| loaded == directory) {
            Some(loaded) => loaded,
            None => {
                let (_, path) = ModuleReport::read_with_snapshot(directory)?;
                let snapshot = Snapshot::parse(&fs::read(&path)?);
                let snapshot =
                    snapshot.with_context(|| format!("cannot parse {}", path.display()))?;
                (directory.to_owned(), snapshot)
            }
        };
        Ok(&self.snapshot.insert(loaded).1)
    }
}

impl LoadedModule {
    fn load(directory: &Path) -> Result<LoadedModule> {
        let (report, snapshot) = ModuleReport::read_with_snapshot(directory)?;
        let is_inlinable = report.functions.iter().map(|function| {
            (
                function.symbol.clone(),
                function.features[Feature::InstructionCount] <= MAX_INLINED_INSTRUCTIONS,
            )
        });
        Ok(LoadedModule {
            bitcode: fs::read(snapshot)?,
            is_inlinable_by_symbol: is_inlinable.collect(),
            extracted_functions: HashMap::new(),
        })
    }

    fn get_or_extract_function(&mut self, symbol: &str) -> Result<&ExtractedFunction> {
        if !self.extracted_functions.contains_key(symbol) {
            let function = ExtractedFunction::extract(&self.bitcode, symbol, |name| {
                self.is_inlinable_by_symbol.get(name).copied()
            });
            let function =
                function.with_context(|| format!("the module does not define `{symbol}`"))?;
            self.extracted_functions.insert(symbol.to_owned(), function);
        }
        Ok(&self.extracted_functions[symbol])
    }
}
