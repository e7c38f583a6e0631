//! Safe Rust: iterators, wrapping indexes, floats and 128-bit integers.

use super::Grammar;

#[rustfmt::skip]
pub const GRAMMAR: Grammar = Grammar(&[
    ("program", &["\
#![allow(warnings)]
use std::hint::black_box;
struct Data { words: Vec<u32>, longs: Vec<u64>, wides: Vec<i128>, floats: Vec<f32>, doubles: Vec<f64> }
const TABLE: [u32; 8] = [3, 1, 4, 1, 5, 9, 2, 6];
$kernels
fn create_data(seed: u64, length: u64) -> Data {
    let longs: Vec<u64> = (0..length).map(|i| (i + seed).wrapping_mul(0x9e3779b97f4a7c15) >> (i % 5 * 15)).collect();
    Data {
        words: longs.iter().map(|&x| x as u32).collect(),
        wides: longs.iter().map(|&x| (x as i64 as i128) << (x % 60)).collect(),
        floats: longs.iter().map(|&x| (x % 2001) as f32 / 300.0 - 3.0).collect(),
        doubles: longs.iter().map(|&x| (x % 4001) as f64 / 700.0 - 2.0).collect(),
        longs,
    }
}
fn main() {
    let kernels: [fn(&mut Data, &Data); 8] = [kernel0, kernel1, kernel2, kernel3, kernel4, kernel5, kernel6, kernel7];
    for kernel in black_box(kernels) {
        for length in black_box([1, 16, 37, 300]) {
            let mut a = create_data(1, length);
            kernel(&mut a, &create_data(77, length));
            println!(\"{:?} {:?} {:?} {:?} {:?}\", a.words, a.longs, a.wides, a.floats, a.doubles);
        }
    }
}
"]),
    ("kernel", &["\
fn helper@index(x: u32, y: u32) -> u32 {
    let mut x = x;
    for _ in 0..y % 5 { x = $word; x = $word; }
    x
}
#[inline(never)]
fn kernel@index(a: &mut Data, b: &Data) {
    $statement
    $statement
}
"]),
    ("statement", &[
        "for (out, &y) in a.words.iter_mut().zip(&b.words) { let x = *out; *out = $word; }",
        "for (out, &y) in a.words.iter_mut().zip(&b.words) { let x = *out; if x > y { *out = helper@index(x, y); } }",
        "for (i, out) in a.words.iter_mut().enumerate().skip($skip) { let (x, y) = (*out, TABLE[i $index_wrap]); if x & 4 > 0 { *out = $word; } }",
        "for i in $skip..a.words.len() as u32 { let (x, y) = (a.words[i as usize], b.words[(i as u8) as usize]); a.words[i as usize] = $word; }",
        "a.words[0] = b.words.iter().zip(&a.words).fold(1, |sum: u32, (&x, &y)| sum.wrapping_add($word));",
        "a.longs[0] = b.words.iter().position(|&x| x % 23 == 0).unwrap_or(999) as u64;",
        "for (out, &y) in a.wides.iter_mut().zip(&b.longs) { let x = *out; *out = $wide; }",
        "for (out, &y) in a.@reals.iter_mut().zip(&b.@reals) { let x = *out; *out = $real; }",
        "a.@reals[0] = a.@reals.iter().zip(&b.@reals).map(|(&x, &y)| $real).sum();",
        "for i in 1..a.@reals.len() { let (x, y) = (a.@reals[i - 1] / 8.0, b.@reals[i]); a.@reals[i] = $real; }",
        "for (out, &x) in a.words.iter_mut().zip(&b.@reals) { *out = (x * 1e9) as u32; }",
    ]),
    ("skip", &["0", "1", "2"]),
    ("index_wrap", &["& 7", "% 8", "% 3"]),
    ("reals", &["floats", "doubles"]),
    ("word", &[
        "x.wrapping_add(y)", "x.wrapping_mul(y) ^ 7", "x.rotate_left(y)", "x.saturating_sub(y)", "x.min(y) >> 1", "x / (y | 1)",
        "x.count_ones() + y.leading_zeros()", "x.abs_diff(y)", "(x as u8 as u32) * (y as u8 as u32)",
        "match x % 5 { 0 => y, 1 => x >> 3, 2 => !y, 3 => x ^ y, _ => 9 }",
    ]),
    ("wide", &[
        "x.wrapping_mul(y as i128)", "x.wrapping_add(y as i64 as i128)", "x >> (y & 127)",
        "if y == 0 { 0 } else if (y as i64) < 0 { -((y >> 1) as i128) } else { (y >> 1) as i128 }",
    ]),
    ("real", &[
        "x * y + 0.1", "x - y * 0.3", "x / (y.abs() + 1.0)", "y.abs().sqrt() + x", "if x < y { x * 0.7 } else { y }", "x.max(y)",
        "x.mul_add(0.1, y)", "y.floor() + x",
    ]),
]);
