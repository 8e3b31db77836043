//! The benchmark's patterns from real codes, which check all their data.

use lull_tests::{Job, compile_with_mpicc, on_each_transport, tempdir};

#[test]
fn every_pattern_moves_the_right_data_on_each_transport() {
    let folder = tempdir().unwrap();
    let program = compile_with_mpicc("benches/c/patterns/main.c", &["-Wno-unused-function"], &folder);
    let list = include_str!("../../benches/c/patterns/list.h").lines();
    let names = list.filter_map(|line| Some(line.strip_prefix("PATTERN(")?.split_once(',')?.0));
    // Hosts share no memory.
    let names = names.filter(|&name| name != "make_window_shared");
    let (threads, others): (Vec<_>, Vec<_>) = names.partition(|name| name.starts_with("threads_"));
    for names in [threads, others] {
        let job = || Job::new(4, &program).args(["1e-6", "512,131072"]).args(&names).current_dir(&folder);
        for job in on_each_transport(job) {
            assert_eq!(job.run().success().stdout.matches("# Benchmarking").count(), names.len());
        }
    }
}
