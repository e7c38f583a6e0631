//! Random C programs from Csmith.

use std::process::Command;

use rand::RngExt;

use crate::Rng;

/// Csmith's unions and infinite loops would be undefined behaviour without the last two flags.
pub const COMPILE_FLAGS: &str = "-I/usr/include/csmith -Wno-incompatible-pointer-types \
    -fno-strict-aliasing -fno-finite-loops";
const SIZE_OPTION_CHOICES: [&str; 2] = [
    "--max-block-depth 3 --max-block-size 3",
    "--max-block-depth 4 --max-expr-complexity 4 --max-array-dim 2",
];
/// Each of these is passed with [`RESTRICTION_PROBABILITY`].
const RESTRICTIONS: [&str; 3] = ["--no-volatiles", "--no-pointers", "--no-jumps"];
const RESTRICTION_PROBABILITY: f64 = 0.4;

/// The command prints the program.
pub fn create_command(seed: u64, rng: &mut Rng) -> Command {
    let mut csmith = Command::new("csmith");
    // Pointers into packed structs would be misaligned.
    csmith.args(["--seed", &seed.to_string(), "--no-packed-struct"]);
    csmith.args(SIZE_OPTION_CHOICES[rng.random_range(0..SIZE_OPTION_CHOICES.len())].split(' '));
    csmith.args(RESTRICTIONS.into_iter().filter(|_| rng.random_bool(RESTRICTION_PROBABILITY)));
    csmith
}

/// Gives Csmith's functions and globals external linkage. Otherwise all functions would be inlined
/// into `main`, and the globals constant-folded.
pub fn remove_static_linkage(source: &str) -> String {
    let convert_line = |line: &str| {
        let is_generated_symbol = line.contains(" func_") || line.contains("g_");
        format!(
            "{}\n",
            line.strip_prefix("static ").filter(|_| is_generated_symbol).unwrap_or(line)
        )
    };
    source.lines().map(convert_line).collect()
}
