//! Files give the right data or an error. `tests/io-on-mounts` has the faults that need a mount.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use lull_tests::{Job, compile_c, compile_mpi, tempdir};

/// Runs a check of `file_faults.c` in a folder of its own.
fn check(name: &str, adjust: impl FnOnce(Job) -> Job) {
    let folder = tempdir().unwrap();
    adjust(Job::new(3, compile_mpi("file_faults", &folder)).arg(name).current_dir(&folder)).run().success();
}

#[test]
fn a_bad_argument_on_one_rank_fails_on_all() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("file_arguments", &folder);
    let job = || Job::new(3, &program).arg(folder.path().join("data"));
    job().run().success();
    job().on_fake_hosts("a:1,b:2").run().success();
}

#[test]
fn external32_refuses_what_it_cannot_hold() {
    check("range", |job| job);
}

#[test]
fn a_prefix_is_never_part_of_the_name() {
    check("prefixes", |job| job);
}

#[test]
fn conversion_functions_run_on_the_programs_thread() {
    check("callbacks", |job| job);
    check("callbacks", |job| job.on_fake_hosts("a:1,b:2"));
}

#[test]
fn a_failed_write_outlives_its_request_and_its_file() {
    check("lifetimes", |job| job);
}

#[test]
fn a_limit_on_file_sizes_gives_errors() {
    check("limit", |job| job);
}

#[test]
fn a_file_does_not_become_a_closed_stream() {
    check("closed_streams", |job| job);
}

#[test]
fn a_loop_of_file_calls_advances_messages() {
    check("progress", |job| job);
    check("progress", |job| job.flags(["--transport", "tcp"]));
}

#[test]
fn a_hints_file_that_cannot_be_read_stops_nothing() {
    for path in ["absent", "/", "/dev/zero"] {
        check("prefixes", |job| job.env("ROMIO_HINTS", path));
    }
}

#[test]
fn close_reports_a_failed_write_back() {
    let folder = tempdir().unwrap();
    let denying = compile_c("cc", "tests/programs/c/denying.c", &[], folder.path());
    let job = Job::new(2, denying).arg(nix::libc::SYS_fdatasync.to_string());
    job.arg(compile_mpi("file_faults", &folder)).arg("write_back").current_dir(&folder).run().success();
}

#[test]
fn interleaved_independent_writes_lose_nothing_and_take_few_calls() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("strided_writes", &folder);
    Job::new(3, &program).arg("counted").current_dir(&folder).run().success();
    let denying = compile_c("cc", "tests/programs/c/denying.c", &[], folder.path());
    let job = Job::new(3, denying).arg(nix::libc::SYS_process_vm_readv.to_string());
    job.arg(&program).current_dir(&folder).run().success();
}

#[test]
fn a_copy_on_each_host_may_only_be_read() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("file_faults", &folder);
    let paths = ["a", "b"].map(|host| folder.path().join(host).join("data"));
    paths.iter().for_each(|path| fs::create_dir(path.parent().unwrap()).unwrap());
    let state = |path: &Path| (fs::read(path).unwrap(), fs::metadata(path).unwrap().modified().unwrap());
    let outcomes = || {
        let before = paths.each_ref().map(|path| state(path));
        let job = Job::shell(4, r#"cd "$FAKE_HOST" && exec "$0" copies"#).arg(&program);
        let said = job.on_fake_hosts("a:2,b:2").current_dir(&folder).run().success().stdout;
        assert!(paths.each_ref().map(|path| state(path)) == before);
        said
    };
    let mut bytes = vec![7; 3_000_001];
    paths.iter().for_each(|path| fs::write(path, &bytes).unwrap());
    assert_eq!(outcomes(), "opened refused refused\n");
    bytes[1_234_567] = 8;
    fs::write(&paths[1], &bytes).unwrap();
    assert_eq!(outcomes(), "refused refused refused\n");
    // Large copies that differ in one byte, and in nothing that their attributes show.
    let copies = paths.each_ref().map(|path| fs::File::create(path).unwrap());
    copies.iter().for_each(|copy| copy.set_len(70 << 20).unwrap());
    assert_eq!(outcomes(), "opened refused refused\n");
    copies[1].write_all_at(&[1], (1 << 20) + 1).unwrap();
    copies[1].set_modified(state(&paths[0]).1).unwrap();
    assert_eq!(outcomes(), "refused refused refused\n");
    fs::remove_file(&paths[1]).unwrap();
    fs::hard_link(&paths[0], &paths[1]).unwrap();
    assert_eq!(outcomes(), "opened opened opened\n");
}
