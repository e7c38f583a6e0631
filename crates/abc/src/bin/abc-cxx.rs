fn main() -> std::process::ExitCode {
    abc::main_for(abc_driver::Language::Cxx)
}
