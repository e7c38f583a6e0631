//! The compile worker: a child process that keeps LLVM loaded, and compiles single functions to describe
//! their code. Each request and each response is one line on its standard streams.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};

use abc_plan::WorkerRequest;
use abc_plan::env_vars::LLVM_SONAME;
use abc_support::executable;
use anyhow::{Context, Result, anyhow};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use serde::de::DeserializeOwned;

use crate::Language;
use crate::embedded::{self, PLUGIN};

pub const SUBCOMMAND: &str = "compile-worker";

/// The worker's `main`. It loads LLVM and the plugin, which runs the request loop.
pub fn serve_requests() -> Result<()> {
    let plugin = embedded::create_library_file(PLUGIN)?;
    let installation = Language::C.baseline_compiler().find_installation()?;
    let library = installation
        .find_library(LLVM_SONAME)
        .with_context(|| format!("{} has no {LLVM_SONAME}", installation.prefix.display()))?;
    // SAFETY: the plugin was built against this version of LLVM, and the function has no parameters or result.
    unsafe {
        let llvm = Library::open(Some(&library), RTLD_LAZY | RTLD_GLOBAL)
            .with_context(|| format!("cannot load {}", library.display()))?;
        let plugin = Library::new(plugin.path())?;
        plugin.get::<extern "C" fn()>("abc_serve_requests")?();
        // Unloading is unsafe: each library has registered callbacks with the other.
        std::mem::forget((plugin, llvm));
    }
    Ok(())
}

/// Starts a worker at the first request, and again after the worker has crashed.
#[derive(Default)]
pub struct CompileWorkerClient(Option<WorkerProcess>);

struct WorkerProcess {
    /// A forked copy of the client must neither use nor kill its parent's worker.
    parent_pid: u32,
    process: Child,
    responses: BufReader<ChildStdout>,
}

impl CompileWorkerClient {
    /// `T` is the type that the request's query documents.
    pub fn compile_function<T: DeserializeOwned>(&mut self, request: &WorkerRequest) -> Result<T> {
        let mut worker = self
            .0
            .take()
            .filter(WorkerProcess::is_own_child)
            .map_or_else(WorkerProcess::start, Ok)?;
        let response = worker.send_request(request).with_context(|| {
            format!("the compile worker crashed or timed out on `{}`", request.symbol)
        })?;
        self.0 = Some(worker);
        serde_json::from_str::<Result<T, String>>(&response)?.map_err(|message| anyhow!(message))
    }
}

impl WorkerProcess {
    fn start() -> Result<WorkerProcess> {
        let mut command = executable::create_command();
        // In its own process group, the worker does not receive the terminal's SIGINT.
        command.arg(SUBCOMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut process = command.spawn().context("cannot start the compile worker")?;
        let responses = BufReader::new(process.stdout.take().expect("stdout is piped"));
        Ok(WorkerProcess { parent_pid: std::process::id(), process, responses })
    }

    fn is_own_child(&self) -> bool {
        self.parent_pid == std::process::id()
    }

    fn send_request(&mut self, request: &WorkerRequest) -> Result<String> {
        let line = serde_json::to_string(request)? + "\n";
        self.process.stdin.as_mut().expect("stdin is piped").write_all(line.as_bytes())?;
        Ok((&mut self.responses)
            .lines()
            .next()
            .context("the worker exited without a response")??)
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        if self.is_own_child() {
            let _ = self.process.kill().and_then(|()| self.process.wait());
        }
    }
}
