//! A running program that contains the agent. It blocks at each event until abc resumes it.
//!
//! It runs in a private copy-on-write view of the file system, so it cannot change the user's files.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use abc_measure::sandbox::{Layer, SandboxSession, View};
use abc_measure::{CommandSpec, RunStatus};
use abc_support::CancellationToken;
use anyhow::{Context, Result, bail, ensure};

use super::credentials;
use super::outputs::RunOutputs;
use super::protocol::{AgentCommand, AgentEvent, CheckpointArray};
use crate::build::{BuildContext, LinkedProgram};
use crate::memory::{Memory, SymbolTable};
use crate::workload::PortWorkload;

/// Must match `SOCKET_FD` in `agent.c`.
const AGENT_SOCKET_FD: RawFd = 199;
/// How often a blocked read checks for cancellation and for the deadline.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const STDERR_TAIL_BYTES: i64 = 2000;
const MAX_CHECKPOINT_NAME_BYTES: u64 = 1000;

/// The signature of `process_vm_readv` and `process_vm_writev`.
type MemoryTransferFn =
    unsafe extern "C" fn(i32, *const libc::iovec, u64, *const libc::iovec, u64, u64) -> isize;

pub struct AgentProcess<'a> {
    /// The sandbox process, of which the program is a descendant.
    child: Child,
    /// The program's PID in abc's namespace.
    process_id: libc::pid_t,
    /// `None` once the program has ended.
    session: Option<SandboxSession>,
    /// Receives the program's file changes. `None` unless `start` was called with `keeps_files`.
    output_layer: Option<Layer>,
    socket: UnixStream,
    symbols: &'a SymbolTable,
    stdout: File,
    stderr: File,
    cancellation: CancellationToken,
    pub deadline: Option<Instant>,
}

/// The result of waiting for a message from the agent.
enum ReceiveResult {
    Message([u64; 6]),
    Disconnected,
    TimedOut,
}

impl<'a> AgentProcess<'a> {
    /// Starts the program, and returns when it is blocked before `main`. Without `keeps_files`,
    /// [`Self::take_outputs`] lists no files.
    pub fn start(
        build_context: &BuildContext,
        executable: &'a LinkedProgram,
        workload: &PortWorkload,
        keeps_files: bool,
    ) -> Result<Self> {
        let (socket, agent_socket) = UnixStream::pair()?;
        credentials::enable_sender_credentials(&socket)?;
        socket.set_read_timeout(Some(POLL_INTERVAL))?;
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let output_layer = keeps_files
            .then(|| Layer::create(build_context.allocate_path("layer")?))
            .transpose()?;

        let mut program = Command::new(&executable.path);
        program.args(&workload.arguments);
        let view =
            output_layer.iter().fold(build_context.create_sandbox_view()?, View::with_output_layer);
        let (mut command, session) =
            view.wrap_command(&CommandSpec::from(program).with_arg0("program"))?;
        command
            .stdin(File::open(workload.copy_stdin(build_context)?)?)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        configure_child(&mut command, agent_socket.as_raw_fd());
        tracing::debug!(path = %executable.path.display(), "starting an instrumented program");
        let child = command.spawn().context("cannot start the instrumented program")?;
        drop(agent_socket);

        let mut process = AgentProcess {
            child,
            process_id: 0,
            session: Some(session),
            output_layer,
            socket,
            symbols: &executable.symbols,
            stdout,
            stderr,
            cancellation: build_context.cancellation.clone(),
            deadline: None,
        };
        process.process_id = process.wait_for_process_id()?;
        if let AgentEvent::Terminated(status) = process.receive_event()? {
            bail!("the program {status} before reaching main{}", process.read_stderr_tail());
        }
        Ok(process)
    }

    /// Returns 0 if the program ends without sending a message.
    fn wait_for_process_id(&self) -> Result<libc::pid_t> {
        loop {
            self.cancellation.check()?;
            match credentials::peek_sender_id(&self.socket) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                sender_id => return Ok(sender_id?.unwrap_or(0)),
            }
        }
    }

    /// Sends a command, and waits for the next event.
    pub fn send_command(
        &mut self,
        command: AgentCommand,
        operands: [u64; 2],
    ) -> Result<AgentEvent> {
        let message = [command as u64, operands[0], operands[1]].map(u64::to_ne_bytes);
        // If the program has died, the following read reports its status.
        _ = self.socket.write_all(message.as_flattened());
        self.receive_event()
    }

    pub fn resume(&mut self) -> Result<AgentEvent> {
        self.send_command(AgentCommand::Resume, [0, 0])
    }

    /// Sends a command that the agent answers immediately, and returns the reply.
    pub fn query(&mut self, command: AgentCommand, operand: u64) -> Result<u64> {
        match self.send_command(command, [operand, 0])? {
            AgentEvent::Reply(value) => Ok(value),
            event => bail!("expected a reply from the instrumented program, received {event:?}"),
        }
    }

    fn receive_message(&mut self) -> Result<ReceiveResult> {
        let mut message = [[0; 8]; 6];
        while self.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            // Messages are small enough to be delivered atomically, so a timeout loses no bytes.
            let result = self.socket.read_exact(message.as_flattened_mut());
            self.cancellation.check()?;
            match result {
                Ok(()) => return Ok(ReceiveResult::Message(message.map(u64::from_ne_bytes))),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => return Ok(ReceiveResult::Disconnected),
            }
        }
        Ok(ReceiveResult::TimedOut)
    }

    fn receive_event(&mut self) -> Result<AgentEvent> {
        match self.receive_message()? {
            ReceiveResult::Message(message) => self.decode_event(message),
            ReceiveResult::TimedOut => Ok(AgentEvent::Terminated(RunStatus::TimedOut)),
            ReceiveResult::Disconnected => {
                self.child.wait()?;
                let status = self.session.take().map(SandboxSession::finish).transpose()?.flatten();
                status.map(AgentEvent::Terminated).with_context(|| {
                    format!("the program's sandbox failed{}", self.read_stderr_tail())
                })
            }
        }
    }

    fn decode_event(&self, message: [u64; 6]) -> Result<AgentEvent> {
        Ok(match message {
            [0, ..] => AgentEvent::Start,
            [1, routine_index, frame_address, ..] => {
                AgentEvent::Enter { routine_index: routine_index as usize, frame_address }
            }
            [2, ..] => AgentEvent::Leave,
            [3, name_address, name_length, address, element_count, element_size] => {
                let name =
                    self.read_bytes(name_address, name_length.min(MAX_CHECKPOINT_NAME_BYTES))?;
                AgentEvent::Checkpoint {
                    name: String::from_utf8_lossy(&name).trim_end().to_owned(),
                    array: CheckpointArray { address, element_count, element_size },
                }
            }
            [4, ..] => AgentEvent::Exit,
            [_, value, ..] => AgentEvent::Reply(value),
        })
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let buffer = bytes.as_ptr().cast_mut();
        self.transfer_memory(libc::process_vm_writev, address, buffer, bytes.len())
    }

    fn transfer_memory(
        &self,
        transfer: MemoryTransferFn,
        address: u64,
        buffer: *mut u8,
        length: usize,
    ) -> Result<()> {
        let local = libc::iovec { iov_base: buffer.cast(), iov_len: length };
        let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: length };
        // SAFETY: both callers pass a slice of this length, and a mutable one if it is written.
        let byte_count = unsafe { transfer(self.process_id, &local, 1, &remote, 1, 0) };
        ensure!(
            byte_count == length as isize,
            "cannot access {length} bytes of the program's memory at {address:#x}: {}",
            match byte_count {
                ..0 => io::Error::last_os_error().to_string(),
                _ => format!("the mapping ends after {byte_count} bytes"),
            }
        );
        Ok(())
    }

    /// Resumes the program, whose latest event is `event`, until it terminates.
    pub fn run_to_end(&mut self, mut event: AgentEvent) -> Result<RunStatus> {
        loop {
            if let AgentEvent::Terminated(status) = event {
                return Ok(status);
            }
            event = self.resume()?;
        }
    }

    /// Returns the standard output and the changed files. The list of files is complete only if the
    /// program has exited, rather than timed out.
    pub fn take_outputs(mut self) -> Result<RunOutputs> {
        let mut outputs = RunOutputs::default();
        self.stdout.rewind()?;
        self.stdout.read_to_end(&mut outputs.stdout)?;
        if let Some(layer) = &self.output_layer {
            for path in layer.list_removed()? {
                outputs.changed_files.insert(path, None);
            }
            for path in layer.list_files()? {
                outputs.changed_files.insert(path.clone(), Some(layer.get_path(&path)));
            }
        }
        Ok(outputs)
    }

    /// Returns the end of the standard error as indented lines, to append to a message.
    pub fn read_stderr_tail(&mut self) -> String {
        let mut bytes = Vec::new();
        if self.stderr.seek(SeekFrom::End(-STDERR_TAIL_BYTES)).is_err() {
            _ = self.stderr.rewind();
        }
        _ = self.stderr.read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        text.lines().filter(|line| !line.is_empty()).map(|line| format!("\n  {line}")).collect()
    }
}

/// Passes `agent_socket` to the child as [`AGENT_SOCKET_FD`], and disables its core dumps.
fn configure_child(command: &mut Command, agent_socket: RawFd) {
    // SAFETY: the closure makes only system calls, which is allowed after a fork.
    unsafe {
        command.pre_exec(move || {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            match libc::dup2(agent_socket, AGENT_SOCKET_FD) {
                ..0 => Err(io::Error::last_os_error()),
                _ => Ok(()),
            }
        })
    };
}

impl Memory for AgentProcess<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.transfer_memory(libc::process_vm_readv, address, buffer.as_mut_ptr(), buffer.len())
    }

    fn symbols(&self) -> &SymbolTable {
        self.symbols
    }
}

impl Drop for AgentProcess<'_> {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
