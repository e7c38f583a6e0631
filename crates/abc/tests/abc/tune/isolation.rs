//! `abc tune` and `abc bisect` never change the user's files.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::{
    MIN_WORK_FLAGS, SINGLE_COMMAND_BUILD, SIZE_OBJECTIVE, assert_variants_succeeded, create_tuner,
    tune_project,
};
use crate::support::*;

/// A project, and data files in the other directories that its commands can write to.
pub struct UserFiles {
    pub sandbox: Sandbox,
    directories: [TempDir; 3],
}

impl UserFiles {
    pub fn create() -> UserFiles {
        let directories =
            ["/tmp", "/var/tmp", "/dev/shm"].map(|parent| TempDir::new_in(parent).unwrap());
        let files = UserFiles { sandbox: Sandbox::with_project(), directories };
        let setup = "mkdir output; ln -s $0 link; clang-22 -c kernel.c -o prebuilt.o\n\
                for directory in . $0 $1 $2; do echo original | tee $directory/data $directory/deletable; done";
        run_successfully(files.sandbox.shell(setup).args(files.list_directories()));
        files
    }

    fn list_directories(&self) -> impl Iterator<Item = &Path> {
        self.directories.iter().map(TempDir::path)
    }

    /// Returns a shell command that overwrites, deletes and creates files in every directory. It
    /// exits with 127 if an earlier run's changes are visible.
    fn format_destructive_command(&self) -> String {
        let [_, second, third] = self.directories.each_ref().map(|path| path.path().display());
        format!(
            "for d in $HOME link {second} {third}; do grep -qx original $d/data && echo lost > $d/data \
                  && rm $d/deletable && mkdir $d/new || exit 127; done"
        )
    }

    /// Lists the name, mode, mtime and checksum of every file, except abc's own.
    fn list_file_states(&self) -> String {
        let script = "find . $0 $1 $2 -mindepth 1 \\( -name .cache -o -name output \\) -prune -o \
            -printf '%p %m %T@\\n' -type f -exec cksum {} + | sort";
        read_stdout(self.sandbox.shell(script).args(self.list_directories()))
    }

    /// Returns a factory of abc commands that run without privileges. If the tests run as root, the
    /// files get a group that a user namespace does not map.
    fn create_unprivileged_abc(&self) -> impl Fn() -> Command {
        let is_root = self.sandbox.run_shell("id -u") == "0\n";
        let abc = self.sandbox.path("output/abc");
        fs::hard_link(ABC, &abc).or_else(|_| fs::copy(ABC, &abc).map(drop)).unwrap();
        if is_root {
            let script = "find . $0 $1 $2 ! -name abc -exec chown -h 65534:1 {} +";
            run_successfully(self.sandbox.shell(script).args(self.list_directories()));
        }
        move || {
            let mut command = self.sandbox.command("setpriv");
            command
                .args(["--reuid=65534", "--regid=65534", "--groups=1"].iter().filter(|_| is_root));
            command.arg(&abc);
            command
        }
    }

    /// Sends `signal` to abc while its workload is running and has changed every file in its sandbox.
    pub fn assert_unchanged_by_signal(&self, mut abc: Command, signal: &str) {
        let (original_states, listener) =
            (self.list_file_states(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = listener.local_addr().unwrap().port();
        let run = format!(
            "{}; bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}; setsid sleep 600 & sleep 600'",
            self.format_destructive_command()
        );
        let build = "echo lost > main.c; rm prebuilt.o";
        let mut child =
            abc.args(["--build", build, "--run", &run]).stdout(Stdio::null()).spawn().unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut connection = loop {
            assert_eq!(child.try_wait().unwrap(), None);
            match listener.accept() {
                Ok((connection, _)) => break connection,
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        assert_eq!(self.list_file_states(), original_states);
        self.sandbox.run_shell(&format!("kill -{signal} {}", child.id()));
        assert!(!child.wait().unwrap().success());
        // The connection closes when the workload's last process exits.
        connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
        assert_eq!(self.list_file_states(), original_states);
    }
}

#[test]
fn no_signal_leaves_a_changed_file_or_a_process() {
    let files = UserFiles::create();
    let create_abc = files.create_unprivileged_abc();
    let tune = ["tune", "--out=output/plan.toml"];
    for (arguments, signal) in
        [(&tune[..], "KILL"), (&tune, "HUP"), (&["bisect"], "KILL"), (&tune, "INT")]
    {
        let mut abc = create_abc();
        abc.args(arguments);
        files.assert_unchanged_by_signal(abc, signal);
    }
    files.assert_unchanged_by_signal(files.sandbox.abc(&["bisect"]), "TERM");
}

#[test]
fn variants_that_rewrite_files_run_concurrently_and_each_see_the_originals() {
    let files = UserFiles::create();
    let (create_abc, original_states) = (files.create_unprivileged_abc(), files.list_file_states());
    let mtime = files.sandbox.run_shell("stat -c %Y prebuilt.o");
    let run = format!(
        "{}; test $(stat -c %Y prebuilt.o) = {} && ./prog 1 | tee result",
        files.format_destructive_command(),
        mtime.trim()
    );
    let build = format!("{SINGLE_COMMAND_BUILD} -Wl,--no-as-needed -ljemalloc");
    let mut tuner = create_abc();
    tuner.args(create_tuner(&files.sandbox, &build, &run).get_args());
    tuner.args(["--out=output/plan.toml", "--output-file=result", "--check=cmp - result"]);
    let summary = tune_project(tuner.arg(SIZE_OBJECTIVE));
    assert_eq!(summary["ran_one_at_a_time"], false);
    assert_eq!(files.list_file_states(), original_states);
}

#[test]
fn a_project_may_contain_a_mount_point() {
    let files = UserFiles::create();
    files.sandbox.run_shell("mkdir 'a volume'");
    let (original_states, run) = (files.list_file_states(), files.format_destructive_command());
    let mut abc = files.sandbox.command("bwrap");
    abc.args("--unshare-user --uid 1000 --cap-drop ALL --dev-bind / /".split(' '));
    // abc overlays each sibling of a mount point's ancestors separately. A private /tmp hides the
    // other tests' directories, which may be deleted while it does so.
    abc.args(["--tmpfs", "/tmp"]);
    for path in [&files.sandbox.path(""), files.directories[0].path(), Path::new(ABC)] {
        abc.arg("--bind").args([path, path]);
    }
    abc.arg("--bind").args(["link", "a volume"].map(|name| files.sandbox.path(name)));
    // The run sees the build's changes, both inside and outside the mount point.
    let build = format!("{SINGLE_COMMAND_BUILD} && cp prog 'a volume' && rm kernel.c");
    let run = format!("{run}; test ! -e kernel.c && ./prog 1 && 'a volume/prog' 1 || exit 127");
    let text = read_stdout(abc.arg(ABC).args(["bisect", "--build", &build, "--run", &run]));
    assert!(text.contains("the same result"), "{text}");
    assert_eq!(files.list_file_states(), original_states);
}

#[test]
fn without_a_sandbox_nothing_runs() {
    let files = UserFiles::create();
    let (original_states, script) = (files.list_file_states(), files.format_destructive_command());
    for command in ["tune", "bisect"] {
        let arguments = [command, "--build", &script, "--run", &script];
        let mut without_namespaces = files.sandbox.command("bwrap");
        without_namespaces.args([
            "--unshare-user",
            "--disable-userns",
            "--cap-drop",
            "ALL",
            "--dev-bind",
            "/",
            "/",
        ]);
        assert_fails_with(without_namespaces.arg(ABC).args(arguments), &["Allow user namespaces"]);
        let mut without_bubblewrap = files.sandbox.abc(&arguments);
        assert_fails_with(without_bubblewrap.env("PATH", "/nowhere"), &["install bubblewrap"]);
    }
    assert_eq!(files.list_file_states(), original_states);
}

#[test]
fn a_workload_can_use_a_host_socket_and_the_files_of_the_previous_workload() {
    let sandbox = Sandbox::with_project();
    let listener = UnixListener::bind(sandbox.path("socket")).unwrap();
    std::thread::spawn(move || {
        listener.incoming().for_each(|client| drop(client.unwrap().write_all(b"1")));
    });
    let client = "perl -MIO::Socket::UNIX -e 'print readline(IO::Socket::UNIX->new(q(socket)) or die)' > count";
    let second_workload = "--run=test -s count && ./prog $(cat count)";
    let mut tuner = create_tuner(&sandbox, SINGLE_COMMAND_BUILD, client);
    let summary = read_json(tuner.args([second_workload, SIZE_OBJECTIVE]));
    assert_variants_succeeded(&summary);
    assert_eq!(summary["ran_one_at_a_time"], true);
}

#[test]
fn non_utf8_paths_work_and_the_printed_plan_path_is_shell_quoted() {
    let sandbox = Sandbox::new();
    let name = OsStr::from_bytes(b"caf\xe9 'x'");
    let directory = sandbox.path("").join(name);
    run_successfully(sandbox.command("cp").args(["-r", &get_input_path("project")]).arg(name));
    let mut tuner = sandbox.abc(&["tune", SIZE_OBJECTIVE, "--build", SINGLE_COMMAND_BUILD]);
    tuner.args(MIN_WORK_FLAGS.split(' '));
    tuner.arg(OsStr::from_bytes(b"--run=../caf\xe9*/prog 1")).env("HOME", &directory);
    let text = read_stdout(tuner.current_dir(&directory));
    let (_, assignment) = text.split_once("build from clean with ").unwrap();
    let script =
        format!("export {assignment}\ncd caf*; test -f \"$ABC_PLAN\"; abc cc -O2 *.c; ./a.out");
    sandbox.run_shell(&script);
}
