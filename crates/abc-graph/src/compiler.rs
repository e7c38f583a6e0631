//! Builds a graph into a shared library, or builds it and runs it once.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abc_measure::Core;
use abc_report::Progress;
use abc_support::files;
use anyhow::{Context, Result};

use crate::kernels::{Instrumentation, KernelProgram, ProgramSource};
use crate::native::{CInterface, LibraryBuilder, LoadedLibrary, check_available_memory};
use crate::{CpuTarget, Graph, GraphPlan, Tensor};

/// How the imported graph is lowered to loops.
pub enum LoweringPath {
    /// abc's fusion and tiling, with the schedules of a plan or the default schedules.
    FusedKernels(Option<GraphPlan>),
    /// A textual MLIR pass pipeline, from `--pipeline`.
    PassPipeline(String),
}

/// Returns the path of `NAME.h` for a `library_path` that ends in `libNAME.so`.
fn get_header_path(library_path: &Path) -> Result<PathBuf> {
    let stem = library_path.file_name().unwrap_or_default().as_bytes().strip_suffix(b".so");
    let stem = stem
        .with_context(|| format!("the library path {} must end in .so", library_path.display()))?;
    let name = stem.strip_prefix(b"lib").filter(|name| !name.is_empty()).unwrap_or(stem);
    Ok(library_path.with_file_name(OsStr::from_bytes(&[name, b".h"].concat())))
}

pub struct GraphCompiler {
    pub target: CpuTarget,
    /// The cores for parallel compilation. The compiled graph runs with one thread per core.
    pub cores: Vec<Core>,
}

impl GraphCompiler {
    pub(crate) fn create_library_builder(&self) -> Result<LibraryBuilder<'_>> {
        LibraryBuilder::new(&self.target, &self.cores)
    }

    fn generate_source(&self, graph: &Graph, plan: Option<&GraphPlan>) -> Result<ProgramSource> {
        let program = KernelProgram::new(graph, &self.target);
        let schedules = match plan {
            Some(plan) => plan.resolve_schedules(&program.classes, &self.target.cpu)?,
            None => program.get_default_schedules(),
        };
        Ok(program.emit_source(&schedules, Instrumentation::Off))
    }

    /// Two MLIR modules: the fused kernels, and the driver that calls them.
    pub fn emit_kernel_modules(&self, graph: &Graph) -> Result<String> {
        let ProgramSource { kernels, driver, .. } = self.generate_source(graph, None)?;
        let kernel_text: String = kernels.into_values().map(|kernel| kernel.text).collect();
        Ok(format!("module {{\n{kernel_text}}}\nmodule {{\n{}}}\n", driver.text))
    }

    /// Returns the library's path, and the size in bytes of the arena that an instance allocates.
    fn build_temporary_library(
        &self,
        builder: &mut LibraryBuilder,
        graph: &Graph,
        lowering: &LoweringPath,
        interface: &CInterface,
    ) -> Result<(PathBuf, usize)> {
        let _progress = Progress::new_unbounded("building");
        match lowering {
            LoweringPath::FusedKernels(plan) => {
                let source = self.generate_source(graph, plan.as_ref())?;
                Ok((builder.build_from_kernels(&source, interface)?, source.driver.arena_size))
            }
            LoweringPath::PassPipeline(pipeline) => {
                Ok((builder.build_with_pipeline(graph, pipeline, interface)?, 0))
            }
        }
    }

    /// Writes `libNAME.so` and `NAME.h`, and returns the header's path. If `library_path` is a
    /// device or a FIFO, no header is written.
    pub fn build_library(
        &self,
        graph: &Graph,
        lowering: &LoweringPath,
        library_path: &Path,
    ) -> Result<Option<PathBuf>> {
        let header_path = (!files::is_special_file(library_path))
            .then(|| get_header_path(library_path))
            .transpose()?;
        files::check_writable(library_path)?;
        if let Some(header_path) = &header_path {
            files::check_replaceable(header_path, CInterface::HEADER_START)?;
        }
        let interface = CInterface::new(graph, &self.target, library_path);
        let mut builder = self.create_library_builder()?;
        let (temporary_path, _) =
            self.build_temporary_library(&mut builder, graph, lowering, &interface)?;
        let mut library = fs::File::open(temporary_path)?;
        files::write_atomically_with(library_path, |file| {
            Ok(std::io::copy(&mut library, file).map(drop)?)
        })?;
        if let Some(header_path) = &header_path {
            files::write_atomically(header_path, interface.render_header()?.as_bytes())?;
        }
        Ok(header_path)
    }

    /// Builds the graph and runs it once on `inputs`, which are in the order of `graph.inputs`.
    pub fn run_graph(
        &self,
        graph: &Graph,
        lowering: &LoweringPath,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let interface = CInterface::new(graph, &self.target, Path::new("model"));
        let mut builder = self.create_library_builder()?;
        let (path, arena_bytes) =
            self.build_temporary_library(&mut builder, graph, lowering, &interface)?;
        check_available_memory(graph, arena_bytes)?;
        let mut library =
            LoadedLibrary::open(&path, &interface, graph, inputs, self.cores.len(), None)?;
        library.run();
        library.read_outputs()
    }
}
