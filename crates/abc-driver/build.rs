fn main() {
    println!("cargo::rustc-env=LLVM_INSTALL_COMMAND={}", abc_build_support::INSTALL_COMMAND);
    let inputs = [
        "crates/abc-llvm/build.rs",
        "crates/abc-llvm/shim",
        "crates/abc-llvm/src",
        "crates/abc-lto-hook/src",
        "crates/abc-plan/src",
        "crates/abc-plugin/src",
        "crates/abc-policy/src",
        "crates/abc-rustc-hook/src",
        "crates/abc-support/src",
        "models/default.abcmodel",
        "models/default.abcpredictor",
    ];
    abc_build_support::embed_libraries(&["abc-plugin", "abc-lto-hook", "abc-rustc-hook"], &inputs);
}
