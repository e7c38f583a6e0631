//! Builds a program's objects with a recipe for some of its functions.
//!
//! A *patch* has only those functions, is compiled from the snapshot before the middle stage, and
//! precedes the *reference* objects in the link. It takes a fraction of the time of its whole file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use abc_measure::function_table::{format_symbol_suffix, read_function_code};
use abc_measure::{CodeFingerprint, Core, RunOptions, read_code_fingerprints};
use abc_plan::env_vars::{self, ReplayMode};
use abc_plan::{ActionFamily, ModuleReport, Plan, Recipe};
use anyhow::Result;
use tempfile::TempDir;

use super::COMMAND_TIMEOUT;
use super::profiled_program::ProfiledProgram;

/// The objects that patches apply to. Only the functions that ran are optimised in them.
pub struct ReferenceBuild {
    pub objects: Vec<PathBuf>,
    /// By function index, for the functions that a patch can replace.
    codes: BTreeMap<usize, CodeFingerprint>,
    _directory: TempDir,
}

pub struct VariantBuild {
    pub objects: Vec<PathBuf>,
    /// The code size of each function whose code differs from the baseline's, by function index.
    pub changed_sizes: BTreeMap<usize, u32>,
    /// The wrapper's log, if a compile fell back to the baseline compiler.
    pub fallback_log: Option<String>,
}

pub struct VariantBuilder<'a> {
    pub program: &'a ProfiledProgram,
    pub core: Core,
    /// An empty directory.
    pub directory: &'a Path,
}

impl ReferenceBuild {
    pub fn new(program: &ProfiledProgram, core: Core) -> Result<ReferenceBuild> {
        let directory = TempDir::new()?;
        let builder = VariantBuilder { program, core, directory: directory.path() };
        let functions = program.record.functions.iter().enumerate();
        let executed = functions.filter(|(_, function)| function.total_time_ppm > 0);
        let baseline_recipe = Recipe::default();
        let recipes: Vec<_> = executed.map(|(index, _)| (index, &baseline_recipe)).collect();
        builder.write_plan(None, &recipes)?;
        let (mut objects, mut codes) = (program.baseline.objects.clone(), BTreeMap::new());
        for (source_index, indices) in builder.group_by_source(program.find_hot_functions()) {
            objects[source_index] = builder.compile(source_index, Some(ReplayMode::Resume))?;
            let code_by_symbol = read_code_fingerprints(&objects[source_index])?;
            let find_code =
                |&index: &usize| (index, program.table_entry(index).find_code(&code_by_symbol));
            codes.extend(indices.iter().map(find_code));
        }
        Ok(ReferenceBuild { objects, codes, _directory: directory })
    }

    pub fn can_replace(&self, function_index: usize) -> bool {
        self.codes.contains_key(&function_index)
    }
}

impl VariantBuilder<'_> {
    /// Recompiles each source file that has a function with a recipe. `recipes` has function indices.
    pub fn build_whole_files(&self, recipes: &[(usize, &Recipe)]) -> Result<VariantBuild> {
        self.write_plan(Some(Recipe::default()), recipes)?;
        let (mut objects, mut changed_sizes) =
            (self.program.baseline.objects.clone(), BTreeMap::new());
        for (source_index, indices) in self.group_by_source(recipes.iter().map(|it| it.0)) {
            objects[source_index] = self.compile(source_index, None)?;
            let code_by_symbol = read_function_code(&objects[source_index])?;
            for index in indices {
                let baseline = self.program.table_entry(index);
                let code = baseline.find_code(&code_by_symbol);
                changed_sizes.extend((code != baseline.code).then_some((index, code.size)));
            }
        }
        Ok(VariantBuild { objects, changed_sizes, fallback_log: self.read_fallback_log() })
    }

    /// No recipe may have an action of the early stage.
    pub fn build_patches(
        &self,
        reference: &ReferenceBuild,
        recipes: &[(usize, &Recipe)],
    ) -> Result<VariantBuild> {
        self.write_plan(None, recipes)?;
        let (mut objects, mut changed_sizes) = (Vec::new(), BTreeMap::new());
        for (source_index, indices) in self.group_by_source(recipes.iter().map(|it| it.0)) {
            let patch = self.compile(source_index, Some(ReplayMode::Patch))?;
            let code_by_symbol = read_code_fingerprints(&patch)?;
            for &(index, recipe) in recipes.iter().filter(|(index, _)| indices.contains(index)) {
                let baseline = self.program.table_entry(index);
                let code = baseline.find_code(&code_by_symbol);
                // A patch does not optimise a clone's baseline body.
                let has_clone = recipe.iter().any(|action| action.family() == ActionFamily::Clone);
                let size = code.size + u32::from(has_clone) * baseline.code.size;
                changed_sizes.extend((code != reference.codes[&index]).then_some((index, size)));
            }
            objects.push(patch);
        }
        objects.extend_from_slice(&reference.objects);
        Ok(VariantBuild { objects, changed_sizes, fallback_log: self.read_fallback_log() })
    }

    fn group_by_source(
        &self,
        function_indices: impl IntoIterator<Item = usize>,
    ) -> BTreeMap<usize, BTreeSet<usize>> {
        let mut groups: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
        for index in function_indices {
            groups.entry(self.program.table_entry(index).object_index).or_default().insert(index);
        }
        groups
    }

    fn write_plan(&self, default: Option<Recipe>, recipes: &[(usize, &Recipe)]) -> Result<()> {
        let entries =
            recipes.iter().map(|&(index, recipe)| self.program.create_plan_entry(index, recipe));
        Plan::new(default, entries.collect()).save(&self.directory.join("plan.toml"))
    }

    /// Compiles the source file under the plan, or with a `mode` its snapshot. Returns the object.
    fn compile(&self, source_index: usize, mode: Option<ReplayMode>) -> Result<PathBuf> {
        let ProfiledProgram { context, builder, baseline, .. } = self.program;
        let object = self.directory.join(format!("{source_index}.o"));
        let mut compiler = match mode {
            None => builder.trial_compile_command(source_index, &object),
            Some(mode) => {
                let report_directory = &baseline.report_directories[source_index];
                let (_, snapshot) = ModuleReport::read_with_snapshot(report_directory)?;
                let mut compiler =
                    builder.snapshot_compile_command(source_index, &snapshot, &object);
                compiler.env(env_vars::REPLAY_MODE, <&str>::from(mode));
                compiler.env(env_vars::SYMBOL_SUFFIX, format_symbol_suffix(source_index));
                compiler
            }
        };
        compiler.env(env_vars::PLAN, self.directory.join("plan.toml"));
        compiler.env(env_vars::LOG, self.directory.join("log"));
        let options = RunOptions { core: Some(self.core), ..RunOptions::new(COMMAND_TIMEOUT) };
        context.run_command(options, compiler)?.check_success()?;
        Ok(object)
    }

    fn read_fallback_log(&self) -> Option<String> {
        fs::read_to_string(self.directory.join("log")).ok()
    }
}
