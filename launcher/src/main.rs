//! The `lull` command.

fn main() -> std::process::ExitCode {
    lull_launcher::main()
}
