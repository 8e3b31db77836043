//! Where the C library is put, and who could change it there.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use lull_tests::{Job, compile_c, compile_mpi, lull, root, script, tempdir};
use tempfile::TempDir;

use crate::after;

fn with_home(command: &Path, home: &Path) -> Job {
    Job::command(command).env("HOME", home).env("XDG_DATA_HOME", "")
}

fn prefix_of(job: Job) -> PathBuf {
    job.arg("prefix").run().success().stdout.trim_end().into()
}

fn make_old(path: &Path, days: u64) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600))
        .unwrap();
}

/// Whether nobody else can write in the folder or above it.
fn is_permanent(folder: &Path) -> bool {
    folder.ancestors().all(|it| it.metadata().is_ok_and(|found| found.permissions().mode() & 0o022 == 0))
}

/// A folder that may be a run path. One in `/tmp` may not.
fn permanent_folder() -> Option<TempDir> {
    let places = [Some(env!("CARGO_TARGET_TMPDIR").into()), std::env::home_dir()];
    let mut usable = places.into_iter().flatten().flat_map(fs::canonicalize).filter(|it| is_permanent(it));
    let private = Permissions::from_mode(0o700);
    let made =
        usable.find_map(|it| tempfile::Builder::new().permissions(private.clone()).tempdir_in(it).ok());
    if made.is_none() {
        eprintln!("skipped: others can write above both the target folder and the home");
    }
    made
}

/// Builds `ring` with this `mpicc`, and runs it on its run path alone, which must lead into `place`.
fn builds_a_program_that_needs_only(mpicc: Job, place: &Path) {
    let folder = tempdir().unwrap();
    let ring = folder.path().join("ring");
    let built = mpicc.arg(root().join("tests/programs/c/ring.c")).arg("-o").arg(&ring).run().success();
    assert_eq!(built.stderr, "");
    let loaded = Job::command("ldd").arg(&ring).env("LD_LIBRARY_PATH", "").run().success();
    assert!(loaded.stdout.contains(&format!("libmpi.so.12 => {}/", place.display())), "{loaded}");
    Job::new(2, ring).flag("--keep-mpi").run().success();
}

fn is_its_own_run_path(prefix: &Path) {
    builds_a_program_that_needs_only(Job::command(prefix.join("bin/mpicc")), &prefix.join("lib"));
}

fn package(prefix: &Path) -> String {
    fs::read_to_string(prefix.join("lib/pkgconfig/lull.pc")).unwrap()
}

/// Makes a tree as `dist/tarball` does.
fn make_tree(tree: &Path) {
    let text = r#"install -D "$0" "$1/bin/lull"; install -D /dev/null "$1/lib/pkgconfig/lull.pc"; "$1/bin/lull" prefix"#;
    Job::command("sh").args(["-ec", text]).arg(lull()).arg(tree).run().success();
}

#[test]
fn no_run_path_is_below_a_folder_that_others_can_write_in() {
    let Some((home, folder)) = permanent_folder().zip(permanent_folder()) else { return };
    let safe = home.path().join(".local/share/lull");
    for mode in [0o777, 0o1777] {
        let open = folder.path().join(format!("{mode:o}"));
        make_tree(&open.join("tree"));
        fs::set_permissions(&open, Permissions::from_mode(mode)).unwrap();
        let tree = prefix_of(Job::command(open.join("tree/bin/lull")));
        builds_a_program_that_needs_only(with_home(&tree.join("bin/mpicc"), home.path()), &safe);
        assert!(!package(&tree).contains("rpath"));
    }
    let data = folder.path().join("1777/data");
    let prefix = prefix_of(Job::command(lull()).env("XDG_DATA_HOME", &data));
    let mpicc = || with_home(&prefix.join("bin/mpicc"), home.path()).env("XDG_DATA_HOME", &data);
    builds_a_program_that_needs_only(mpicc(), &safe);
    assert!(!package(&prefix).contains("rpath"));

    // With nobody to vouch for any path there is none, and `lull run` supplies the library.
    fs::remove_file(prefix.join("bin/mpiexec")).unwrap();
    assert!(!mpicc().arg("-show").run().failure(0, &["no run path"]).stdout.contains("rpath"));
    let ring = compile_c(prefix.join("bin/mpicc"), "tests/programs/c/ring.c", &[], folder.path());
    Job::new(2, ring).run().success();
}

#[test]
fn staging_avoids_a_temporary_folder_that_others_can_change() {
    let folder = tempdir().unwrap();
    let (inner, ring) = (folder.path().join("open/inner"), compile_mpi("ring", &folder));
    fs::create_dir_all(&inner).unwrap();
    let rsh = script(folder.path(), "rsh", r#"shift; exec sh -c "$*""#);
    for (mode, is_used) in [(0o755, true), (0o777, false)] {
        fs::set_permissions(folder.path().join("open"), Permissions::from_mode(mode)).unwrap();
        for hosts in ["localhost:2", "a:2"] {
            let job =
                Job::shell(2, r#""$0" >&2 && echo "$LD_LIBRARY_PATH""#).arg(&ring).env("TMPDIR", &inner);
            let outcome = job.flags(["--stage", "--hosts", hosts, "--rsh"]).flag(&rsh).run().success();
            assert_eq!(outcome.stdout.contains("open/inner"), is_used, "{outcome}");
        }
    }
}

#[test]
fn each_installed_command_has_a_prefix_in_the_data_folder() {
    let Some(home) = permanent_folder() else { return };
    let second = home.path().join("lull");
    Job::command("cp").arg(lull()).arg(&second).run().success();
    let prefixes = [lull(), second].map(|command| prefix_of(with_home(&command, home.path())));
    assert!(prefixes[0] != prefixes[1] && prefixes[0].starts_with(home.path().join(".local/share/lull")));
    assert_eq!(prefixes[0].join("bin/mpiexec").canonicalize().unwrap(), lull().canonicalize().unwrap());
    is_its_own_run_path(&prefixes[0]);
    assert!(package(&prefixes[0]).contains(&format!("-rpath,{}/lib", prefixes[0].display())));
}

#[test]
fn an_upgrade_keeps_the_prefix_and_the_library_that_jobs_may_have_loaded() {
    let Some(home) = permanent_folder() else { return };
    let prefix = prefix_of(with_home(&lull(), home.path()));
    let link = prefix.join("lib/libmpi.so.12");
    fs::remove_file(link.canonicalize().and_then(|file| fs::remove_file(&link).map(|()| file)).unwrap())
        .unwrap();
    let [oldest, previous] = [(1, 200), (2, 100)].map(|(build, days)| {
        let path = link.with_added_extension(format!("{build:016x}"));
        fs::write(&path, "an earlier build").unwrap();
        make_old(&path, days);
        path
    });
    symlink(&previous, &link).unwrap();
    fs::write(prefix.join("include/mpi.h"), "#error an earlier build").unwrap();

    assert_eq!(prefix_of(with_home(&lull(), home.path())), prefix);
    assert!(previous.exists() && !oldest.exists());
    is_its_own_run_path(&prefix);
}

#[test]
fn a_tree_like_the_tarballs_is_its_own_prefix_wherever_it_is_moved() {
    let Some(folder) = permanent_folder() else { return };
    let (built, moved) = (folder.path().join("built"), folder.path().join("a new place"));
    make_tree(&built);
    fs::rename(built, &moved).unwrap();
    is_its_own_run_path(&moved);
    assert_eq!(prefix_of(with_home(&moved.join("bin/lull"), &root().join("absent"))), moved);
}

#[test]
fn only_building_needs_a_home() {
    let folder = tempdir().unwrap();
    let (ring, home) = (compile_mpi("ring", &folder), folder.path().join("absent"));
    with_home(&lull(), &home).args(["run", "-n", "2"]).arg(ring).run().success();
    with_home(&lull(), &home).arg("prefix").run().failure(2, &["no home", "XDG_DATA_HOME"]);
    assert!(!home.exists());
}

#[test]
fn a_path_that_others_can_change_is_refused() {
    let folder = tempdir().unwrap();
    let (open, ring) = (folder.path().join("open"), compile_mpi("ring", &folder));
    let (inner, link) = (open.join("inner"), folder.path().join("link"));
    fs::create_dir_all(&inner).unwrap();
    fs::set_permissions(&open, Permissions::from_mode(0o777)).unwrap();
    symlink(&inner, &link).unwrap();
    let words = ["open is not a folder that only this user can change"];
    for place in [&inner, &link] {
        Job::new(2, &ring).env("LULL_CACHE", place).run().failure(125, &words);
        Job::new(2, &ring).flags(["--stage", "--stage-dir"]).flag(place).run().failure(125, &words);
        Job::command(lull()).arg("prefix").env("XDG_DATA_HOME", place).run().failure(2, &words);
    }
    symlink(folder.path(), folder.path().join(format!("lull-{}", nix::unistd::geteuid()))).unwrap();
    Job::new(2, &ring).env("LULL_CACHE", folder.path()).run().failure(125, &["it is a link"]);
}

#[test]
fn old_copies_are_removed_once_no_job_uses_them() {
    let cache = tempdir().unwrap();
    let job = |text| Job::shell(1, text).env("LULL_CACHE", cache.path());
    let mut running = job(r#"echo "${LD_LIBRARY_PATH%%:*}"; sleep 600"#).start();
    let own = PathBuf::from(running.wait_for_lines(1).remove(0));
    // To the next job, the running one's copy now looks like another build's.
    let used = own.with_file_name("lib-0000000000000001");
    fs::rename(&own, &used).unwrap();
    let others =
        ["lib-0000000000000002", "0000000000000003", "0000000000000004", "notes", "lib-0000000000000005"];
    let others = others.map(|name| own.with_file_name(name));
    others.iter().for_each(|path| fs::create_dir_all(path.join("lib")).unwrap());
    let [unused, old, recent, unknown, fresh] = others;
    [&used, &unused, &recent].iter().for_each(|path| make_old(path, 1));
    [&old, &unknown].iter().for_each(|path| make_old(path, 30));

    job("true").run().success();
    assert_eq!(
        [&used, &unused, &old, &recent, &unknown, &fresh].map(|it| it.exists()),
        [true, false, false, true, true, true]
    );
    running.signal(nix::sys::signal::Signal::SIGTERM);
    running.finish();
    job("true").run().success();
    assert!(!used.exists() && own.exists());
}

#[test]
fn a_limit_on_the_size_of_files_does_not_stop_unpacking() {
    let (folder, empty) = (tempdir().unwrap(), tempdir().unwrap());
    let limited =
        |limit, cache: &str| after(limit).env("LULL_CACHE", folder.path().join(cache)).flags(["-n", "1"]);
    let shown = ["bash", "-c", r#"ulimit -Sf; test -s "${LD_PRELOAD##*:}""#];
    assert_eq!(limited("ulimit -Sf 1000", "soft").args(shown).run().success().stdout, "1000\n");
    let staged = limited("ulimit -Sf 1000", "staged").flag("--stage").on_fake_hosts("a");
    staged.args(shown).run().success();

    let staged = limited("ulimit -f 1000", "staged").flag("--stage").on_fake_hosts("a");
    staged.arg("true").run().failure(125, &["raise `ulimit -f`"]);

    let ring = compile_mpi("ring", &folder);
    limited("ulimit -f 1000", "hard").args(shown).run().success();
    let without_prefix = || limited("ulimit -f 1000", "hard").env("XDG_DATA_HOME", empty.path());
    without_prefix().arg("env").run().success();
    without_prefix().arg(ring).run().failure(125, &["raise `ulimit -f`"]);
}
