//! The sandbox of one run of a workload.

use std::path::{Path, PathBuf};
use std::process::Command;

use abc_measure::CommandSpec;
use abc_measure::sandbox::{Layer, View};
use anyhow::Result;
use tempfile::TempDir;

pub struct RunSandbox {
    view: View,
    /// Whether the run writes too much for an in-memory layer.
    writes_to_disk: bool,
    /// The layer that receives the run's writes, and its directory.
    output: Option<(Layer, TempDir)>,
}

impl RunSandbox {
    /// With a `work_directory`, the files that the run writes stay in it until `self` is dropped.
    /// Without one, they are discarded when the run ends.
    pub fn new(
        view: View,
        work_directory: Option<&Path>,
        writes_to_disk: bool,
    ) -> Result<RunSandbox> {
        let create_output = |work_directory| {
            let directory = tempfile::tempdir_in(work_directory)?;
            anyhow::Ok((Layer::create(&directory)?, directory))
        };
        Ok(RunSandbox {
            view,
            writes_to_disk,
            output: work_directory.map(create_output).transpose()?,
        })
    }

    pub fn wrap_command(&self, command: Command) -> CommandSpec {
        let add_output = if self.writes_to_disk {
            View::with_output_layer
        } else {
            View::with_small_output_layer
        };
        let view = self.get_layer().into_iter().fold(self.view.clone(), add_output);
        CommandSpec::from(command).with_view(view)
    }

    /// The file system after the run. It includes the writes only if there is an output layer.
    pub fn get_final_view(&self) -> View {
        self.get_layer().into_iter().fold(self.view.clone(), View::with_layer)
    }

    /// The host path of the file that the run wrote to `path`, or `None` if it wrote none.
    pub fn find_written_file(&self, path: &Path) -> Option<PathBuf> {
        let host_path = self.get_final_view().resolve_path(path)?;
        host_path.starts_with(self.get_layer()?.get_path(Path::new("/"))).then_some(host_path)
    }

    /// Returns the output layer, which then stays in the work directory.
    pub fn keep_layer(self) -> Option<Layer> {
        let (layer, directory) = self.output?;
        let _ = directory.keep();
        Some(layer)
    }

    fn get_layer(&self) -> Option<&Layer> {
        self.output.as_ref().map(|(layer, _)| layer)
    }
}
