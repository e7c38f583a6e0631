//! `--slurm`, on a real one-node Slurm that listens on the loopback address.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::corpus::create_corpus;
use crate::manual;
use crate::support::*;
use crate::tune::isolation::UserFiles;

/// Fails outside a Slurm job. Its fourth and ninth runs cancel the job that they are running in.
const JOB_CANCELLING_PROGRAM: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
__attribute__((noinline)) unsigned compute_hash(unsigned x) {
  for (int i = 0; i < 10000000; i++) x = x % 7 ? x * 5 + i : x >> 1;
  return x;
}
int main(void) {
  if (!getenv("SLURM_JOB_ID")) return 1;
  char marker_path[4096];
  int run_number = 0;
  do snprintf(marker_path, sizeof marker_path, "%s/run-%d", getenv("HOME"), ++run_number);
  while (run_number < 10 && mkdir(marker_path, 0700));
  if (run_number == 4 || run_number == 9)
    system("scancel $(squeue -h -o '%A %i' | sed -n \"s/^$SLURM_JOB_ID //p\"); sleep 5");
  printf("%u\n", compute_hash(1));
}
"#;

/// `munged`, `slurmctld` and `slurmd`, with their files in the sandbox's `slurm` directory.
struct SlurmCluster<'a> {
    sandbox: &'a Sandbox,
    daemons: Vec<Child>,
}

fn wait_until(description: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn generate_slurm_config(sandbox: &Sandbox) -> String {
    let directory = sandbox.path("slurm").display().to_string();
    let [host, user] = [["hostname", "-s"], ["id", "-un"]]
        .map(|[program, flag]| read_stdout(sandbox.command(program).arg(flag)).trim().to_owned());
    let [controller_port, node_port] = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|socket| socket.local_addr().unwrap().port());
    format!(
        "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\n\
         SlurmctldPort={controller_port}\nSlurmdPort={node_port}\n\
         CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\n\
         SlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={directory}/socket\n\
         StateSaveLocation={directory}/state\nSlurmdSpoolDir={directory}/spool\n\
         SlurmctldPidFile={directory}/control.pid\nSlurmdPidFile={directory}/node.pid\n\
         MailProg=/bin/true\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\n\
         MpiDefault=none\nReturnToService=2\n\
         SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n\
         SlurmdParameters=config_overrides\nSchedulerParameters=batch_sched_delay=0\n\
         NodeName={host} NodeAddr=127.0.0.1 CPUs=4 Features=icelake\n\
         PartitionName=short Nodes=ALL Default=YES\n"
    )
}

impl SlurmCluster<'_> {
    fn start(sandbox: &Sandbox) -> SlurmCluster<'_> {
        sandbox.write("slurm/conf", generate_slurm_config(sandbox));
        let mut cluster = SlurmCluster { sandbox, daemons: Vec::new() };
        cluster.start_munged();
        cluster.spawn_daemon("slurmctld", &["-D".to_owned()]);
        cluster.spawn_daemon("slurmd", &["-D".to_owned()]);
        wait_until("the node is idle", || {
            cluster.run_client(&["sinfo", "--noheader", "--format=%t"]) == "idle"
        });
        cluster
    }

    fn start_munged(&mut self) {
        let sandbox = self.sandbox;
        sandbox.write("slurm/key", [7; 64]);
        fs::set_permissions(sandbox.path("slurm/key"), PermissionsExt::from_mode(0o600)).unwrap();
        let mut arguments = vec!["--foreground".to_owned(), "--force".to_owned()];
        for (option, name) in
            [("key-file", "key"), ("socket", "socket"), ("pid-file", "pid"), ("seed-file", "seed")]
        {
            arguments.push(format!("--{option}={}/{name}", sandbox.path("slurm").display()));
        }
        self.spawn_daemon("munged", &arguments);
        wait_until("munged listens", || sandbox.path("slurm/socket").exists());
    }

    fn spawn_daemon(&mut self, name: &str, arguments: &[String]) {
        let mut command = self.configure_command(self.sandbox.command(format!("/usr/sbin/{name}")));
        command.args(arguments).stdout(Stdio::null()).stderr(Stdio::null());
        self.daemons.push(command.spawn().unwrap());
    }

    /// Points `command` at this cluster.
    fn configure_command(&self, mut command: Command) -> Command {
        command.env("SLURM_CONF", self.sandbox.path("slurm/conf"));
        command
    }

    /// Returns the stdout of a Slurm command. It may fail while the daemons are starting.
    fn run_client(&self, arguments: &[&str]) -> String {
        let mut command = self.configure_command(self.sandbox.command(arguments[0]));
        let output = command.args(&arguments[1..]).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn is_queue_empty(&self) -> bool {
        self.run_client(&["squeue", "--noheader"]).is_empty()
    }

    fn count_scratch_directories(&self) -> usize {
        fs::read_dir(self.sandbox.path(".cache/abc/slurm")).unwrap().count()
    }

    /// Runs abc, and asserts that it loses two jobs, succeeds, and leaves no job or scratch
    /// directory. Returns its JSON summary.
    fn run_with_job_loss(&self, arguments: &[&str]) -> serde_json::Value {
        let mut abc = self.configure_command(self.sandbox.abc(arguments));
        let output = run_successfully(abc.args(["--slurm=--time=10", "--jobs=2", "--json"]));
        let lost_job_count = String::from_utf8_lossy(&output.stderr).matches("was lost").count();
        assert_eq!(lost_job_count, 2, "{output:?}");
        assert!(self.run_client(&["scontrol", "show", "jobs"]).contains("ArrayTaskId=2"));
        wait_until("the queue is empty", || self.is_queue_empty());
        assert_eq!(self.count_scratch_directories(), 0);
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

impl Drop for SlurmCluster<'_> {
    fn drop(&mut self) {
        self.run_client(&["scancel", "--me"]);
        for daemon in self.daemons.iter_mut().rev() {
            daemon.kill().and_then(|()| daemon.wait()).unwrap();
        }
    }
}

#[test]
fn training_retries_the_commands_of_lost_jobs() {
    let sandbox = create_corpus(JOB_CANCELLING_PROGRAM.as_bytes(), "");
    let cluster = SlurmCluster::start(&sandbox);
    let train_arguments = ["train", "--budget=1s", "--iterations=1", "--trials=own.json.gz"];
    let summary = cluster.run_with_job_loss(&train_arguments);
    assert!(summary["trials"].as_u64() > Some(0) && summary["faults"] == 0, "{summary}");
    assert_fails_with(
        cluster.configure_command(sandbox.abc(&train_arguments)).arg("--slurm=--partition=absent"),
        &["sbatch failed", "partition"],
    );
    assert_fails_with(
        sandbox.abc(&train_arguments).arg("--slurm").env("PATH", "/nowhere"),
        &["cannot run squeue", "--slurm needs Slurm's commands"],
    );
}

#[test]
fn tuning_retries_the_commands_of_lost_jobs() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", JOB_CANCELLING_PROGRAM);
    let summary = SlurmCluster::start(&sandbox).run_with_job_loss(&[
        "tune",
        "--build=$CC -O2 -w main.c -o prog",
        // Writes persist only in the tuner's own directory. `squeue` makes the tuner keep the network.
        "--run=squeue > /dev/null && HOME=$(echo ~/.cache/abc/tune/*/) ./prog",
        "--budget=1h",
        "--max-variants=2",
        "--max-rounds=2",
    ]);
    assert!(
        summary["variants"].as_u64() > Some(0) && summary["failures"] == serde_json::json!({}),
        "{summary}"
    );
}

#[test]
fn a_workload_on_a_node_changes_no_file() {
    let (files, cluster_sandbox) = (UserFiles::create(), Sandbox::new());
    let cluster = SlurmCluster::start(&cluster_sandbox);
    let tune = files.sandbox.abc(&["tune", "--slurm", "--jobs=1", "--out=output/plan.toml"]);
    files.assert_unchanged_by_signal(cluster.configure_command(tune), "INT");
}

#[test]
fn the_documented_commands_succeed() {
    let sandbox = manual::create_docs_sandbox();
    let cluster = SlurmCluster::start(&sandbox);
    for command in manual::create_block_commands("docs/slurm.md", &sandbox) {
        run_successfully(&mut cluster.configure_command(command));
    }
}

#[test]
fn sigkill_leaves_no_job_in_the_queue() {
    let sandbox = create_corpus(JOB_CANCELLING_PROGRAM.as_bytes(), "");
    let cluster = SlurmCluster::start(&sandbox);
    let mut abc =
        cluster.configure_command(sandbox.abc(&["eval", "own", "--slurm=--hold"])).spawn().unwrap();
    wait_until("the jobs are queued", || !cluster.is_queue_empty());
    abc.kill().and_then(|()| abc.wait()).unwrap();
    wait_until("the queue is empty", || cluster.is_queue_empty());
    wait_until("the scratch directory is deleted", || cluster.count_scratch_directories() == 0);
}
