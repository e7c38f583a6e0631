use std::hint::black_box;

/// Only a profile shows which function `step` is.
#[unsafe(no_mangle)]
#[inline(never)]
fn call_indirectly(count: u32) -> u32 {
    let step = black_box((|n| n * 3) as fn(u32) -> u32);
    (0..count).fold(0, |sum, n| sum ^ step(n))
}

#[inline(never)]
fn mix_values(values: &mut [u32], factor: u32) -> u32 {
    values.iter_mut().fold(0, |sum, value| {
        *value = value.wrapping_mul(factor) ^ *value >> 3;
        sum ^ *value
    })
}

fn main() {
    let mut values: Vec<u32> = (0..3001).collect();
    let start = call_indirectly(black_box(9_000_001));
    println!("{}", (0..20_000).fold(start, |sum, round| sum ^ mix_values(&mut values, round | 1)));
}
