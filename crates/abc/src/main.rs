fn main() -> std::process::ExitCode {
    abc::main()
}
