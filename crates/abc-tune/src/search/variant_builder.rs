//! Builds variants of the program in a fraction of the time of a full build.
//!
//! Modules are compiled from snapshots taken just before the middle stage. The *reference* has no
//! recipes, and compiles cold functions with minimal optimisation. A variant is the reference plus
//! *patches*: objects that define only the functions with a recipe, and precede the reference in
//! the link. A patch does not optimise a clone's fallback body.
//!
//! Rust has no snapshots, so cargo rebuilds the Rust part of a variant.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use abc_measure::function_table::{FunctionTable, format_symbol_suffix};
use abc_measure::{CodeFingerprint, map_on_cores, read_code_fingerprints};
use abc_plan::env_vars::ReplayMode;
use abc_plan::rust::is_crate_name;
use abc_plan::{Plan, PlanEntry, Recipe};
use abc_support::find_cancelled;
use anyhow::Result;
use tracing::debug;

use super::function_search::Proposal;
use crate::replay::cargo;
use crate::replay::objects::{ObjectOverrides, ReplayedBuild};
use crate::replay::replayer::{BuildReplayer, ReplayOptions, write_plan};

type CodeBySymbol = BTreeMap<String, CodeFingerprint>;

/// The compile that a proposal needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CompileJob {
    Cargo,
    Patch { snapshot_index: usize },
}

pub struct VariantBuilder<'a> {
    replayer: &'a BuildReplayer<'a>,
    /// The build with the selected PGO and LTO, whose snapshots the variants are compiled from.
    pgo_lto_build: &'a ReplayedBuild,
    /// The functions of the snapshots. An entry's `object_index` is its snapshot's index.
    pub function_table: FunctionTable,
    pub reference: ObjectOverrides,
}

impl<'a> VariantBuilder<'a> {
    /// Builds the reference, in which only `optimized_functions` are fully optimised, and records
    /// its code and symbols in `function_table`.
    pub fn new(
        replayer: &'a BuildReplayer,
        pgo_lto_build: &'a ReplayedBuild,
        function_table: FunctionTable,
        optimized_functions: impl Iterator<Item = usize>,
    ) -> Result<VariantBuilder<'a>> {
        let ObjectOverrides { replaced, cargo_links, .. } = pgo_lto_build.objects.clone();
        let reference = ObjectOverrides { replaced, cargo_links, ..ObjectOverrides::default() };
        let mut builder = VariantBuilder { replayer, pgo_lto_build, function_table, reference };
        let plan = builder.create_plan(optimized_functions.map(|index| (index, Recipe::default())));
        let plan_path = write_plan(&plan, &replayer.create_directory()?)?;
        let snapshots = &pgo_lto_build.snapshots;
        let objects = map_on_cores(replayer.cores, 0..snapshots.len(), |index, _| {
            if is_crate_name(&snapshots[index].report.file) {
                return Ok(None);
            }
            let directory = replayer.create_directory()?;
            builder.compile_snapshot(index, ReplayMode::Resume, &plan_path, &directory).map(Some)
        })?;
        builder.record_reference_code(&objects)?;
        for (snapshot, object) in snapshots.iter().zip(objects) {
            let Some(object) = object else { continue };
            if let Some(target_index) = snapshot.lto_target {
                builder.reference.added.entry(target_index).or_default().push(object);
            } else {
                builder.reference.replaced.insert(snapshot.unit, Some(object));
            }
        }
        Ok(builder)
    }

    /// `objects` has the reference's object for each snapshot, or `None` for a Rust crate.
    fn record_reference_code(&mut self, objects: &[Option<PathBuf>]) -> Result<()> {
        let code_by_snapshot = (objects.iter())
            .map(|object| object.as_deref().map(read_code_fingerprints).transpose())
            .collect::<Result<Vec<_>>>()?;
        let rust_code = LazyCell::new(|| {
            cargo::read_linked_code(self.replayer.recorded, &self.reference.cargo_links)
        });
        for function in &mut self.function_table.entries {
            let code = code_by_snapshot[function.object_index].as_ref();
            function.code = function.find_code(code.unwrap_or_else(|| &rust_code));
        }
        self.function_table.add_exported_symbols();
        Ok(())
    }

    /// Builds a variant in the empty `directory`, and sets the `code` of each proposal. If a compile
    /// fails, it returns `None` and leaves only that compile's proposals.
    pub fn build(
        &self,
        proposals: &mut Vec<Proposal>,
        directory: &Path,
    ) -> Result<Option<ObjectOverrides>> {
        let mut variant = ObjectOverrides {
            link_flags: vec!["-Wl,--allow-multiple-definition".into()],
            ..self.reference.clone()
        };
        let jobs: BTreeSet<_> =
            proposals.iter().filter_map(|proposal| self.find_job(proposal)).collect();
        for (job_index, job) in jobs.into_iter().enumerate() {
            let is_in_job = |proposal: &Proposal| self.find_job(proposal) == Some(job);
            let recipes = (proposals.iter().filter(|proposal| is_in_job(proposal)))
                .map(|proposal| (proposal.function_index, proposal.recipe.clone()));
            let job_directory = directory.join(job_index.to_string());
            fs::create_dir(&job_directory)?;
            let code =
                match self.run_job(job, self.create_plan(recipes), &job_directory, &mut variant) {
                    Ok(code) => code,
                    Err(error) if find_cancelled(&error).is_some() => return Err(error),
                    // A full disk, for example, says nothing about the recipes.
                    Err(error) if error.is::<std::io::Error>() => return Err(error),
                    Err(error) => {
                        debug!("a variant failed to compile: {error:#}");
                        proposals.retain(is_in_job);
                        return Ok(None);
                    }
                };
            for proposal in proposals.iter_mut().filter(|proposal| is_in_job(proposal)) {
                let function = &self.function_table.entries[proposal.function_index];
                proposal.code = function.find_code(&code);
            }
        }
        Ok(Some(variant))
    }

    /// Returns `None` for an empty recipe, whose code is the reference's.
    fn find_job(&self, proposal: &Proposal) -> Option<CompileJob> {
        let function = &self.function_table.entries[proposal.function_index];
        let job = if is_crate_name(&function.report.id.file) {
            CompileJob::Cargo
        } else {
            CompileJob::Patch { snapshot_index: function.object_index }
        };
        (!proposal.recipe.is_empty()).then_some(job)
    }

    /// Compiles `plan`, adds the result to `variant`, and returns the compiled functions' code.
    fn run_job(
        &self,
        job: CompileJob,
        plan: Plan,
        directory: &Path,
        variant: &mut ObjectOverrides,
    ) -> Result<CodeBySymbol> {
        match job {
            CompileJob::Cargo => {
                let plan = cargo::restrict_plan_to_rust(plan, &self.pgo_lto_build.pgo_lto);
                variant.cargo_links =
                    cargo::rebuild_crates(self.replayer, &plan, directory, |_| {})?;
                Ok(cargo::read_linked_code(self.replayer.recorded, &variant.cargo_links))
            }
            CompileJob::Patch { snapshot_index } => {
                let plan_path = write_plan(&plan, directory)?;
                let patch = self.compile_snapshot(
                    snapshot_index,
                    ReplayMode::Patch,
                    &plan_path,
                    directory,
                )?;
                for target_index in self.list_targets_containing(snapshot_index) {
                    // The linker keeps the first definition of a symbol.
                    variant.added.entry(target_index).or_default().insert(0, patch.clone());
                }
                read_code_fingerprints(&patch)
            }
        }
    }

    fn list_targets_containing(&self, snapshot_index: usize) -> Vec<usize> {
        let (recorded, snapshot) =
            (self.replayer.recorded, &self.pgo_lto_build.snapshots[snapshot_index]);
        if let Some(target_index) = snapshot.lto_target {
            return vec![target_index];
        }
        (0..recorded.targets.len())
            .filter(|&index| {
                recorded.list_linked_units(&recorded.targets[index]).contains(&snapshot.unit)
            })
            .collect()
    }

    fn compile_snapshot(
        &self,
        snapshot_index: usize,
        mode: ReplayMode,
        plan_path: &Path,
        output_directory: &Path,
    ) -> Result<PathBuf> {
        let snapshot = &self.pgo_lto_build.snapshots[snapshot_index];
        let step = self.replayer.recorded.step(snapshot.unit);
        let mut flags = vec!["-fno-lto".into()];
        flags.extend((!step.compiler.is_flang()).then(|| "-ffunction-sections".into()));
        // The wrapper runs a plan's LTO at -O3.
        flags.extend((snapshot.lto_target.is_some() && !step.uses_lto).then(|| "-O3".into()));
        let options = ReplayOptions {
            flags,
            plan: Some(plan_path),
            mode: Some(mode),
            pins_floats: false,
            symbol_suffix: Some(format_symbol_suffix(snapshot_index)),
        };
        self.replayer.compile_module(snapshot.unit, &snapshot.report, output_directory, &options)
    }

    /// `recipes` holds pairs of a function index and its recipe.
    fn create_plan(&self, recipes: impl Iterator<Item = (usize, Recipe)>) -> Plan {
        let entries = recipes.map(|(function_index, recipe)| {
            let id = &self.function_table.entries[function_index].report.id;
            let (name, file) = (id.name.clone(), Some(id.file.clone()));
            PlanEntry { name, file, structural_hash: None, recipe }
        });
        let mut keys = BTreeSet::new();
        let unique_entries =
            entries.filter(|entry| keys.insert((entry.name.clone(), entry.file.clone())));
        Plan::new(None, unique_entries.collect())
    }
}
