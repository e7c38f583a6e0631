//! Has work for every action that Rust gets, and results that a wrong compile would change.

use std::hint::black_box;

/// Reordering the additions changes the sum.
#[inline(never)]
fn sum_floats(values: &[f32]) -> f32 {
    values.iter().sum()
}

#[inline(never)]
fn scale_floats(values: &mut [f32], factor: f32) {
    values.iter_mut().for_each(|value| *value = *value * factor + 0.1);
}

/// The two subscripts wrap at different widths.
#[inline(never)]
fn add_key(bytes: &mut [u8], key: [u8; 8]) {
    let mut index = 0u32;
    while let Some(byte) = bytes.get_mut(index as usize) {
        *byte = byte.wrapping_add(key[index as usize % 8]);
        index += 1;
    }
}

#[inline(never)]
fn mix_wide(values: &[u64]) -> i128 {
    values.iter().fold(1i128, |state, &value| {
        state.wrapping_mul(value.into()).rotate_left(value as u32 % 128) ^ (state >> 70) ^ 5
    })
}

/// Too large for the baseline inliner.
fn scramble(mut state: u64) -> u64 {
    macro_rules! run_rounds {
        ($($shift:literal)*) => {$(
            state = (state ^ state >> $shift).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(9);
            state = (state ^ state << $shift).wrapping_add(0x7f4a_7c15).swap_bytes();
        )*};
    }
    run_rounds!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
    state
}

#[inline(never)]
fn interpret(program: &[u8]) -> u64 {
    program.iter().fold(1, |state: u64, code| match code % 8 {
        0 => scramble(state),
        1 => state.wrapping_add(77),
        2 => state.rotate_left(9),
        3 => scramble(!state) / 3,
        4 => state.swap_bytes(),
        5 => state % 1_000_003,
        _ => black_box(state),
    })
}

fn main() {
    let mut floats: Vec<f32> = (1..black_box(999)).map(|n| 1e4 / n as f32).collect();
    scale_floats(&mut floats, black_box(1.7));
    let mut bytes: Vec<u8> = (0..black_box(99)).collect();
    add_key(&mut bytes, black_box([3, 1, 4, 1, 5, 9, 2, 6]));
    let words: Vec<u64> = (1..black_box(50)).map(scramble).collect();
    println!("{:x} {bytes:?}", sum_floats(&floats).to_bits());
    println!("{} {}", mix_wide(&words), interpret(&bytes));
}
