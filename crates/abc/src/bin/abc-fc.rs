fn main() -> std::process::ExitCode {
    abc_driver::run_compiler_main(abc_driver::Language::Fortran)
}
