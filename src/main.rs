fn main() -> std::process::ExitCode {
    wavebreak::main()
}
