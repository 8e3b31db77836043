//! Times Rust's examples on lull beside their twins in C on other MPIs.

fn main() -> anyhow::Result<()> {
    lull_benches::peers::twins::main()
}
