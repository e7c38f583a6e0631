//! `abc port cuda`, checkpoints, random numbers and the transport example.

use serde_json::{Value, json};

use crate::port::helpers::{assert_contains, collect_field, create_port_sandbox, run_check};
use crate::support::*;

/// Runs `abc port cuda`, which must also compile the kernel with NVRTC.
fn generate_cuda(sandbox: &Sandbox, options: &str) -> Value {
    let mut command = sandbox.shell(&format!("abc port cuda --json --out gpu {options}"));
    let report = read_json(command.env("CUDA_PATH", env!("CUDA_PATH")));
    assert!(report["nvrtc"].is_string(), "NVRTC is not installed: `nvrtc` is null in {report}");
    report
}

#[test]
fn kernels_compute_the_same_results_as_the_loops() {
    let sandbox = create_port_sandbox();
    let mixed = generate_cuda(&sandbox, "--fortran items.f90 --routine mixed");
    assert_eq!(mixed["call"], "call mixed_launch(first, last, m, a, factor)");
    for (name, treatment) in [
        ("a", "each item has its own part\""),
        ("swarm", "each item has its own part\""),
        ("column", "each item has its own part, which the kernel checks"),
        ("stats%bins", "a sum"),
        ("stats%maximum", "a max"),
        ("stats%width", "only read"),
        ("energy", "a sum, whose rounding"),
        ("failed", "a flag"),
        ("current", "scratch"),
    ] {
        assert_contains(
            &mixed["variables"],
            &format!(r#""name":"{name}","treatment":"{treatment}"#),
        );
    }
    generate_cuda(&sandbox, "--fortran items.f90 --routine push --each p");
    generate_cuda(&sandbox, "--fortran items.f90 --routine interleave --independent flat");
    sandbox.write(
        "drive.f90",
        "subroutine drive(a)\nuse shared\nreal a(3, n)\ncall mixed_launch(1, n, n, a, 0.99)\n\
         call push_launch(11, n, swarm(11), %val(0.5))\ncall interleave_launch(1, n)\nend\n",
    );
    let report =
        run_check(&sandbox, "--fortran items.f90 --port drive.f90 gpu/*.cu --calls 1-3,77", 0);
    assert_eq!(collect_field(&report["routines"], "compared"), json!([4, 4, 4, 1]));
}

#[test]
fn possible_dependences_are_rejected_with_the_variable_name() {
    let sandbox = create_port_sandbox();
    for (routine, message) in [
        ("recurrence", "through x:"),
        ("overrun", "through x:"),
        ("scatter", "through x:"),
        ("interleave", "through flat:"),
        ("generator", "through state:"),
        ("queue", "through state:"),
        ("conditional_write", "through state:"),
        ("counter", "through calls:"),
        ("print_energy", "I/O of energy, at items.f90:"),
        ("assumed_size", "size of b"),
        ("transposed", "through column:"),
        ("draw_random", "RANDOM_NUMBER"),
    ] {
        let shell_command = format!("abc port cuda --fortran items.f90 --routine {routine}");
        assert_fails_with(&mut sandbox.shell(&shell_command), &[message]);
    }
    assert!(!sandbox.path("port").exists());
}

#[test]
fn runtime_check_aborts_only_when_items_overlap() {
    let sandbox = create_port_sandbox();
    sandbox.write(
        "main.f90",
        "real :: a(9, 20) = 1, b(9, 20) = 1\nread *, variant\n\
         do i = 1, 8\ncall step(i, a, int(variant))\nend do\n\
         call step_launch(1, 8, b, int(variant))\nprint '(l1)', all(a == b)\nend",
    );
    for (routine, disjoint_variant, overlapping_variant) in [
        ("columns", 18, 19),
        ("rows", 0, 1),
        ("reshaped", 9, 10),
        ("sliding", 0, 1),
        ("remapped", 0, 1),
    ] {
        sandbox.run_shell(&format!(
            "sed 's/subroutine {routine}(/subroutine step(/' callees.f90 > m.f90"
        ));
        generate_cuda(&sandbox, "--fortran m.f90 --routine step --item i --force");
        sandbox.run_shell(
            "clang++-22 -xc++ -c gpu/step_launch.cu; flang-22 -fuse-ld=lld m.f90 main.f90 *.o",
        );
        assert_eq!(
            sandbox.run_shell(&format!("echo {disjoint_variant} | ./a.out")),
            "T\n",
            "{routine}"
        );
        let mut run = sandbox.shell(&format!("echo {overlapping_variant} | ./a.out || exit 1"));
        assert_fails_with(&mut run, &["same element of a"]);
    }
    generate_cuda(
        &sandbox,
        "--fortran callees.f90 --routine columns --item i --independent a --force",
    );
    assert!(!sandbox.run_shell("cat gpu/columns_kernel.cuh").contains("abc_check_race"));
}

#[test]
fn first_differing_checkpoint_is_reported() {
    let sandbox = create_port_sandbox();
    assert_eq!(run_check(&sandbox, "--fortran stages.f90 --port stages.cu", 0)["program"], "equal");
    let report =
        run_check(&sandbox, "--fortran stages.f90 --port stages.cu --cflags=-DFAULTY_PASS=2", 1);
    let failure = &report["failure"];
    assert_eq!((&failure["checkpoint"], &failure["call"]), (&json!("draws"), &json!(2)));
    assert_eq!(collect_field(&failure["differences"], "at"), json!(["draws(1)"]));
}

#[test]
fn random_numbers_match_philox_in_fortran_and_c() {
    // Random123's known-answer vectors: seed, item, draw, and the first 52 bits of the result.
    let vectors: [[u64; 4]; 3] = [
        [0, 0, 0, 0x6627e8d5e169c],
        [u64::MAX, u64::MAX, u64::MAX, 0x408f276d41c83],
        [0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88, 0xd16cfe0994fdc],
    ];
    let sandbox = Sandbox::new();
    sandbox.write(
        "in",
        vectors
            .map(|[seed, item, draw, _]| {
                format!("{} {} {}\n", seed as i64, item as i64, draw as i64)
            })
            .concat(),
    );
    sandbox.write(
        "f.f90",
        "use abc_port\ntype(abc_stream) s\ndo i = 1, 3\nread *, s\nprint '(i0)', int(abc_uniform(s) * 2d0**52, 8)\nend do\nend\n",
    );
    sandbox.write(
        "c.c",
        r#"#include <stdio.h>
        #include "abc_port.h"
        int main(void) {
          for (abc_stream s; scanf("%lld%lld%lld", &s.seed, &s.item, &s.drawn) == 3; abc_checkpoint("s", &s, 1))
            printf("%lld\n", (long long)(abc_uniform(&s) * 0x1p52));
        }"#,
    );
    let stdout = sandbox.run_shell(
        "abc port library --out . >/dev/null
        flang-22 -O2 -fuse-ld=lld abc_port.f90 f.f90 -o f; clang-22 -O2 c.c -o c; ./f <in; ./c <in",
    );
    assert_eq!(stdout, vectors.map(|[.., bits]| format!("{bits}\n")).concat().repeat(2));
}

fn create_transport_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run_shell(&format!(
        "cp -r '{}'/* .; sed s/200000/3000/ shield.txt >small.txt",
        get_repository_path("examples/transport")
    ));
    sandbox
}

#[test]
fn transport_c_port_is_equal() {
    let sandbox = create_transport_sandbox();
    sandbox.run_shell("abc port c --fortran *.f90");
    let report = run_check(&sandbox, "--fortran *.f90 --port port/history.c --stdin small.txt", 0);
    assert_eq!(
        (&report["routines"][0]["calls"], &report["program"]),
        (&json!(3000), &json!("equal"))
    );
}

#[test]
fn transport_kernel_matches_fortran_and_the_analytic_result_and_can_be_tuned() {
    let sandbox = create_transport_sandbox();
    generate_cuda(&sandbox, "--fortran *.f90 --routine history");
    sandbox.run_shell(
        "flang-22 -O2 -c gpu/abc_port.f90 slab.f90 main.f90
        clang++-22 -xc++ -O2 -ffp-contract=off -c gpu/history_launch.cu
        flang-22 -fuse-ld=lld abc_port.o slab.o main.o simulate.f90 -o serial
        flang-22 -fuse-ld=lld *.o port/simulate.f90 -o parallel",
    );
    assert_eq!(
        sandbox.run_shell("ABC_THREADS=3 ./parallel <shield.txt"),
        sandbox.run_shell("./serial <shield.txt")
    );

    let stdout = sandbox.run_shell("./parallel <absorber.txt");
    let transmitted = stdout.lines().find_map(|line| line.strip_prefix("transmitted")).unwrap();
    let (transmitted, probability) = (transmitted.trim().parse::<f64>().unwrap(), (-2f64).exp());
    let std_dev = (1e6 * probability * (1.0 - probability)).sqrt();
    assert!((transmitted - 1e6 * probability).abs() < 3.0 * std_dev, "{stdout}");

    sandbox.run_shell("ABC_PORT_SPEC=gpu ./parallel <small.txt");
    let arguments =
        ["kernel", "tune", "gpu/history.toml", "--out=gpu/history.tuned.json", "--json"];
    let tuning_report =
        read_json(sandbox.abc_with_emulated_cuda(&arguments).env("CPATH", sandbox.path("gpu")));
    // The emulator's simulated time is the number of blocks, so the largest block size is fastest.
    assert_eq!(tuning_report["parameters"]["BLOCK"], 1024);
    assert!(
        sandbox
            .run_shell("clang++-22 -xc++ -E -dM gpu/history_launch.cu")
            .contains("#define BLOCK 1024\n")
    );
}

#[test]
fn reduction_preserves_the_other_components() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.f90",
        "module g\ntype cell\ninteger id\nreal peak\nend type\ntype(cell) :: cells(5) = cell(-1, 0.)\nend\n\
         subroutine step(i)\nuse g\nk = mod(i, 5) + 1\ncells(k)%peak = max(cells(k)%peak, real(i))\nend\n\
         subroutine drive\ndo i = 1, 999\ncall step(i)\nend do\nend\ncall drive\nend",
    );
    sandbox.write("drive.f90", "subroutine drive\ncall step_launch(1, 999)\nend");
    generate_cuda(&sandbox, "--fortran m.f90 --routine step");
    run_check(&sandbox, "--fortran m.f90 --port drive.f90 gpu/step_launch.cu --routine drive", 0);
}
