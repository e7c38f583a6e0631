fn main() {
    let step = |state: u64, _| state.wrapping_mul(5).wrapping_add(state.count_ones().into());
    println!("{}", (0..5_000_000).fold(std::env::args().count() as u64, step));
}
