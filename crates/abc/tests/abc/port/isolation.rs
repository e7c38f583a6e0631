//! No run of the user's program modifies the user's files, even if abc is killed.

use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use super::helpers::{collect_field, run_check};
use crate::support::*;

const LIST_DATA_COMMAND: &str = "cd data; ls -lA --full-time; cat *";

/// The Fortran updates a restart file. The port overwrites it, and modifies other files from a thread
/// and a child process.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["restart", "thread", "child", "input"] {
        sandbox.write(&format!("data/{name}"), "1\n");
    }
    let directory = sandbox.path("data").display().to_string();
    sandbox.write(
        "main.f90",
        "read *, k\ncall advance(k)\nend\nsubroutine advance(k)\nopen(7, file='data/restart')\n\
         read(7, *) n\nrewind 7\nwrite(7, *) n + k\nclose(7)\nend\n",
    );
    sandbox.write(
        "port.c",
        format!(
            r#"#include <pthread.h>
            #include <stdio.h>
            #include <stdlib.h>
            #include <unistd.h>
            static void *overwrite(void *path) {{
              FILE *file = fopen(path, "w");
              return fputs("99\n", file), fclose(file), NULL;
            }}
            void advance_(int *k) {{
              pthread_t thread;
              pthread_create(&thread, NULL, overwrite, "{directory}/thread"), pthread_join(thread, NULL);
              overwrite("data/restart"), overwrite("/dev/stdin"), system("rm data/child");
              if (getenv("READY_DESCRIPTOR"))
                write(atoi(getenv("READY_DESCRIPTOR")), "!", 1), pause();
            }}"#
        ),
    );
    sandbox
}

#[test]
fn wrong_file_writes_are_detected_and_discarded() {
    let sandbox = create_sandbox();
    let expected = sandbox.run_shell(LIST_DATA_COMMAND);
    sandbox.run_shell("abc port scan --fortran main.f90 --stdin data/input");
    let report = run_check(&sandbox, "--fortran main.f90 --port port.c --stdin data/input", 1);
    assert_eq!(
        collect_field(&report["failure"]["differences"], "home"),
        json!(["file data/child", "file data/restart", "file data/thread"])
    );
    assert_eq!(sandbox.run_shell(LIST_DATA_COMMAND), expected);
}

#[test]
fn killing_abc_terminates_the_port_and_modifies_no_file() {
    let sandbox = create_sandbox();
    let expected = sandbox.run_shell(LIST_DATA_COMMAND);
    let shell_command =
        "exec abc port check --fortran main.f90 --port port.c --stdin data/input 99>&1";
    let mut command = sandbox.command("bash");
    command.args(["-c", &shell_command.replacen("abc", ABC, 1)]).env("READY_DESCRIPTOR", "99");
    let mut abc = command.env("TMPDIR", sandbox.path("")).stdout(Stdio::piped()).spawn().unwrap();
    let (mut pipe, mut ready_byte) = (abc.stdout.take().unwrap(), [0]);
    pipe.read_exact(&mut ready_byte).unwrap();
    assert_eq!(&ready_byte, b"!");
    abc.kill().unwrap();
    abc.wait().unwrap();
    // The pipe reaches end of file only when the paused port has been killed too.
    assert_eq!(pipe.read(&mut ready_byte).unwrap(), 0);
    assert_eq!(sandbox.run_shell(LIST_DATA_COMMAND), expected);
}

#[test]
fn paths_need_not_be_utf8_and_inputs_can_be_pipes() {
    let sandbox = Sandbox::new();
    sandbox.write("source/include/size.h", "      PARAMETER (N = 3)\n");
    sandbox.write(
        "source/main.f",
        b"      READ *, K\n      CALL SCALE(K)\n      PRINT *, 'caf\xe9', K\n      END\n      \
          SUBROUTINE SCALE(K)\n      INCLUDE 'size.h'\n      K = K * N\n      END\n",
    );
    let stdout = sandbox.run_shell(
        r#"name=$(printf 'caf\351'); mv source "$name"; cd "$name"
        abc port c --fortran main.f --fflags=-Iinclude --out "$PWD/port" --json > scaffold.json
        ln -s target calls
        echo 2 | abc port check --fortran main.f --fflags=-Iinclude --port port/main.c --stdin /dev/stdin --save calls
        test -L calls; abc port check --load target --port port/main.c --json"#,
    );
    assert!(stdout.contains("whole program"), "{stdout}");
    assert!(stdout.contains(r#""compared": 1"#), "{stdout}");
}
