//! Running, stopping and profiling real processes.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use abc_measure::{Core, ExecutionContext, RunOptions, RunStatus, SamplingClock};
use abc_support::process::run_checked;
use abc_support::{Cancelled, find_cancelled};

const TIMEOUT: Duration = Duration::from_secs(60);
const PROFILED_SOURCE: &str = "
    #include <string.h>
    char bytes[1 << 20];
    static void spin(void) { for (volatile long i = 0; i < 100000000; i++); }
    void fill_bytes(void) { for (int i = 0; i < 8000; i++) memset(bytes, i, sizeof bytes); }
    void do_nothing(void) {}
    int main(void) { spin(); fill_bytes(); do_nothing(); }";

fn create_pinned_options() -> RunOptions {
    RunOptions { core: Some(Core::get_current().unwrap()), ..RunOptions::new(TIMEOUT) }
}

fn create_shell_command(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[test]
fn interleaved_commands_share_one_core_and_have_separate_results() {
    let print_cores = "grep Cpus_allowed_list /proc/self/status";
    let commands = [print_cores, print_cores, "echo error >&2; exit 3", "kill -SEGV $$"];
    let results = ExecutionContext::default()
        .run_interleaved(create_pinned_options(), commands.map(create_shell_command))
        .unwrap();
    assert!(results[0].has_same_output(&results[1]) && !results[0].has_same_output(&results[2]));
    assert!(!results[0].stdout.contains(&b'-') && !results[0].stdout.contains(&b','));
    assert_eq!(results[2].status, RunStatus::Exited(3));
    assert_eq!(results[2].stderr, b"error\n");
    assert_eq!(results[3].status, RunStatus::Signaled(11));
}

#[test]
fn a_timeout_kills_the_command_and_its_children() {
    let directory = tempfile::tempdir().unwrap();
    let lock_path = directory.path().join("lock");
    let command = create_shell_command(&format!("flock {} sleep 600 & wait", lock_path.display()));
    let options = RunOptions::new(Duration::from_millis(500));
    let result = ExecutionContext::default().run_command(options, command).unwrap();
    assert_eq!(result.status, RunStatus::TimedOut);
    run_checked(Command::new("flock").args(["--wait", "30"]).arg(lock_path).arg("true")).unwrap();
}

#[test]
fn cancellation_stops_a_running_command_and_is_not_a_timeout() {
    let (context, directory) = (ExecutionContext::default(), tempfile::tempdir().unwrap());
    let mut command = create_shell_command("touch started; sleep 600");
    command.current_dir(&directory);
    let start_time = Instant::now();
    let error = thread::scope(|scope| {
        let runner = scope.spawn(|| context.run_command(RunOptions::new(TIMEOUT), command));
        while !directory.path().join("started").exists() && !runner.is_finished() {
            thread::sleep(Duration::from_millis(10));
        }
        context.cancellation.cancel();
        runner.join().unwrap().unwrap_err()
    });
    assert_eq!(find_cancelled(&error), Some(Cancelled::Interrupted));
    assert!(start_time.elapsed() < TIMEOUT);
}

#[test]
fn samples_in_a_system_library_are_attributed_to_its_caller() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("work.c"), PROFILED_SOURCE).unwrap();
    run_checked(Command::new("clang-22").args(["work.c", "-o", "work"]).current_dir(&directory))
        .unwrap();
    for clock in [SamplingClock::Wall, SamplingClock::Cpu] {
        let options = RunOptions { sampling_clock: Some(clock), ..create_pinned_options() };
        let command = create_shell_command(&format!("exec {}/work", directory.path().display()));
        let result = ExecutionContext::default().run_command(options, command).unwrap();
        let profile = result.check_success().unwrap().profile.unwrap();
        let find_entry = |name| profile.samples.iter().find(|(symbol, _)| symbol.name == name);
        let [spin_count, fill_count, idle_count] = ["spin", "fill_bytes", "do_nothing"]
            .map(|name| find_entry(name).map_or(0, |(_, &count)| count));
        assert!(spin_count > idle_count && fill_count > idle_count, "{profile:?}");
        assert!(2 * (spin_count + fill_count) > profile.total_sample_count, "{profile:?}");
        assert_eq!(find_entry("spin").unwrap().0.source_file.as_deref(), Some("work.c"));
    }
}
