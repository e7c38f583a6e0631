//! Compiles MLIR through abc's LLVM pipeline, and links it with the C runtime into a shared library.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use abc_driver::Language;
use abc_measure::{Core, map_on_cores};
use abc_plan::{Plan, PlanEntry, env_vars};
use abc_support::process::run_checked;
use anyhow::{Context, Result};
use minijinja::context;
use tempfile::TempDir;

use super::CInterface;
use crate::kernels::{Instrumentation, KernelSource, ProgramSource, WeightSection};
use crate::mlir::tools::{self, LLVM_LOWERING_PASSES};
use crate::mlir::{LinalgModule, emit_entry_wrapper};
use crate::{CpuTarget, Graph};

/// Kernels are compiled in batches of about this many bytes of MLIR.
const BATCH_TEXT_BYTES: usize = 400_000;
/// Finishes the lowering of kernels, with each memref passed as a plain pointer.
const BARE_POINTER_PASSES: &str = "convert-func-to-llvm{use-bare-ptr-memref-call-conv},convert-to-llvm,reconcile-unrealized-casts";
/// Bufferizes the tensors that remain after the user's pipeline.
const BUFFERIZATION_PASSES: &str = "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops function-boundary-type-conversion=identity-layout-map},buffer-deallocation-pipeline";
const LOOP_LOWERING_PASSES: &str = "convert-bufferization-to-memref,convert-linalg-to-loops,convert-vector-to-scf,expand-strided-metadata,lower-affine";

/// Builds libraries in a temporary directory, which is deleted when the builder is dropped.
pub struct LibraryBuilder<'a> {
    target: &'a CpuTarget,
    cores: &'a [Core],
    directory: TempDir,
    file_count: AtomicUsize,
    /// The object file of each kernel symbol compiled so far. Later builds reuse it.
    objects: HashMap<String, PathBuf>,
}

/// The functions that are compiled to one object file.
#[derive(Clone, Default)]
struct CompilationUnit {
    text: String,
    symbols: Vec<String>,
    recipes: Vec<PlanEntry>,
}

impl CompilationUnit {
    fn add_kernel(&mut self, symbol: &str, kernel: &KernelSource) {
        self.text += &kernel.text;
        self.symbols.push(symbol.to_owned());
        self.recipes.extend(kernel.recipe.clone().map(|recipe| PlanEntry {
            name: symbol.to_owned(),
            file: None,
            structural_hash: None,
            recipe,
        }));
    }
}

impl<'a> LibraryBuilder<'a> {
    pub fn new(target: &'a CpuTarget, cores: &'a [Core]) -> Result<LibraryBuilder<'a>> {
        Ok(LibraryBuilder {
            target,
            cores,
            directory: tempfile::tempdir()?,
            file_count: 0.into(),
            objects: HashMap::new(),
        })
    }

    /// Library paths must not repeat, or `dlopen` would return the library that was loaded before.
    fn create_unique_path(&self, extension: &str) -> PathBuf {
        self.directory
            .path()
            .join(format!("{}.{extension}", self.file_count.fetch_add(1, Ordering::Relaxed)))
    }

    fn compile_module(
        &self,
        module: &str,
        passes: &str,
        recipes: Vec<PlanEntry>,
    ) -> Result<PathBuf> {
        let (source_path, plan_path, object_path) = (
            self.create_unique_path("ll"),
            self.create_unique_path("toml"),
            self.create_unique_path("o"),
        );
        let lowered = tools::run_pass_pipeline(module, &format!("{passes},strip-debuginfo"))?;
        fs::write(&source_path, tools::translate_to_llvm_ir(&lowered)?)?;
        fs::write(&plan_path, Plan::new(None, recipes).to_toml()?)?;
        let mut compiler = Language::C.create_wrapper_command();
        compiler
            .args([
                "-O3",
                "-fno-unroll-loops",
                "-fPIC",
                "-ffunction-sections",
                "-w",
                &self.target.march_flag,
                "-c",
            ])
            .arg(&source_path)
            .arg("-o")
            .arg(&object_path);
        run_checked(compiler.env(env_vars::PLAN, plan_path))?;
        fs::remove_file(source_path)?;
        Ok(object_path)
    }

    /// Returns the library's path.
    pub fn build_from_kernels(
        &mut self,
        source: &ProgramSource,
        interface: &CInterface,
    ) -> Result<PathBuf> {
        let driver_object = self.compile_program(source)?;
        let kernel_objects = source.kernels.keys().map(|symbol| &self.objects[symbol]);
        let c_source = interface.render_source(context! {
            has_kernel_timers => source.instrumentation == Instrumentation::KernelTimers,
            is_threaded => source.is_threaded,
            arena_size => source.driver.arena_size,
        })?;
        let objects = kernel_objects.chain([&driver_object]).collect();
        self.link_library(&c_source, interface, objects, &source.driver.weights)
    }

    /// Compiles the driver and the uncached kernels in parallel. Returns the driver's object file.
    fn compile_program(&mut self, source: &ProgramSource) -> Result<PathBuf> {
        let driver_unit =
            CompilationUnit { text: source.driver.text.clone(), ..Default::default() };
        let units: Vec<_> =
            [driver_unit].into_iter().chain(self.batch_uncached_kernels(source)).collect();
        tracing::debug!("compiling {} MLIR modules", units.len());
        let passes = format!("{LLVM_LOWERING_PASSES},{BARE_POINTER_PASSES}");
        let objects = map_on_cores(self.cores, &units, |unit, _| {
            self.compile_module(&unit.text, &passes, unit.recipes.clone())
        })?;
        for (unit, object) in units.into_iter().zip(&objects) {
            self.objects.extend(unit.symbols.into_iter().map(|symbol| (symbol, object.clone())));
        }
        Ok(objects[0].clone())
    }

    /// Sorts the uncached kernels by size, and distributes them round-robin over compilation units. The
    /// unit count is a multiple of the core count, unless there are fewer kernels than that.
    fn batch_uncached_kernels(&self, source: &ProgramSource) -> Vec<CompilationUnit> {
        let mut kernels: Vec<_> = source
            .kernels
            .iter()
            .filter(|(symbol, _)| !self.objects.contains_key(*symbol))
            .collect();
        kernels.sort_by_key(|(_, kernel)| kernel.text.len());
        let total_bytes: usize = kernels.iter().map(|(_, kernel)| kernel.text.len()).sum();
        let unit_count = total_bytes
            .div_ceil(BATCH_TEXT_BYTES)
            .next_multiple_of(self.cores.len())
            .min(kernels.len());
        let mut units = vec![CompilationUnit::default(); unit_count];
        for (index, (symbol, kernel)) in kernels.into_iter().enumerate() {
            units[index % unit_count].add_kernel(symbol, kernel);
        }
        units
    }

    /// Runs `pipeline` on the `linalg` module, and lowers its result to sequential loops.
    pub fn build_with_pipeline(
        &self,
        graph: &Graph,
        pipeline: &str,
        interface: &CInterface,
    ) -> Result<PathBuf> {
        let mut module = LinalgModule::from_graph(graph);
        module.body += &emit_entry_wrapper(graph);
        let text = tools::run_pass_pipeline(&module.to_text(), pipeline)?;
        let bufferization_passes = if text.contains("tensor<") && text.contains("func.func") {
            BUFFERIZATION_PASSES
        } else {
            "canonicalize"
        };
        let passes = format!(
            "{bufferization_passes},{LOOP_LOWERING_PASSES},{LLVM_LOWERING_PASSES},convert-to-llvm,reconcile-unrealized-casts"
        );
        let object = self
            .compile_module(&text, &passes, Vec::new())
            .context("cannot lower the result of --pipeline to LLVM")?;
        let mut weights = WeightSection::default();
        let globals: Vec<_> = module
            .weights
            .into_iter()
            .map(|(symbol, tensor)| (symbol, weights.add(tensor)))
            .collect();
        let c_source = interface.render_source(
            context! { globals, uses_memref_descriptors => true, arena_size => 0 },
        )?;
        self.link_library(&c_source, interface, [&object].into(), &weights)
    }

    fn link_library(
        &self,
        c_source: &str,
        interface: &CInterface,
        objects: BTreeSet<&PathBuf>,
        weights: &WeightSection,
    ) -> Result<PathBuf> {
        let (directory, library_path) = (self.directory.path(), self.create_unique_path("so"));
        weights.write(&directory.join("weights"))?;
        fs::write(directory.join("runtime.c"), c_source)?;
        fs::write(directory.join("exports"), interface.render_version_script())?;
        let mut linker = Language::C.baseline_compiler().create_command();
        linker
            .args(["-O2", "-w", "-fPIC", "-shared", "-pthread", "-s", "-fuse-ld=lld", "runtime.c"])
            .args(objects);
        linker.args([
            "-Wl,--version-script=exports,--undefined-version,--gc-sections,--no-undefined",
            "-lm",
            "-o",
        ]);
        run_checked(linker.arg(&library_path).current_dir(directory))?;
        Ok(library_path)
    }
}
