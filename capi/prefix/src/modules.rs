//! Fortran's modules. Only the compiler that wrote one can read it, so each compiler builds them on its first use.

use std::env::consts::ARCH;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{files, prefix, trusted_path};

const SOURCE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mpi.F90"));
/// What the modules' object file has: `MPI_Sizeof`, and the descriptions of types that polymorphism needs.
const ARCHIVE: &str = "libmpimodules.a";

/// The folder with the modules for the compiler that these words start. It is in the prefix if that has them or can
/// take them, and otherwise in this user's data folder or cache.
pub fn fortran_modules(prefix: &Path, compiler: &[OsString]) -> io::Result<PathBuf> {
    let name = folder_name(compiler)?;
    let own = |data: PathBuf| {
        let folder = data.join("lull/fortran");
        files::make_folder(&folder, 0o755).and_then(|()| trusted_path(&folder)).ok()
    };
    let places: [&dyn Fn() -> Option<PathBuf>; 3] =
        [&|| Some(prefix.join("lib/fortran")), &|| own(prefix::data_folder()?), &|| {
            Some(crate::library_folder().ok()?.with_file_name("fortran"))
        }];
    for parent in places.iter().filter_map(|place| place()) {
        let folder = parent.join(&name);
        if is_complete(&folder) {
            return Ok(folder);
        }
        let draft = files::draft_in(&parent);
        if files::make_folder(&draft, 0o755).is_ok() {
            let built = build_once(compiler, &draft, &folder);
            let _gone_if_renamed = fs::remove_dir_all(&draft);
            return built.map(|()| folder);
        }
    }
    Err(io::Error::other("no folder can take the Fortran modules; set XDG_DATA_HOME to one of your own"))
}

/// It changes with the compiler's release and with the modules' source, and with nothing else: a build keeps the path.
fn folder_name(compiler: &[OsString]) -> io::Result<String> {
    let mut command = command(compiler);
    // Some compilers fail after they have answered.
    let version = command.arg("--version").env("LC_ALL", "C").output().map_err(|error| {
        let cure = "install a Fortran compiler, or name one in LULL_FC";
        io::Error::new(error.kind(), format!("cannot run {}: {error}; {cure}", compiler[0].display()))
    })?;
    let words = compiler.iter().map(|word| word.as_bytes());
    let parts: Vec<_> =
        words.chain([&version.stdout[..], env!("LULL_MODULES_ID").as_bytes(), ARCH.as_bytes()]).collect();
    Ok(format!("{:016x}", prefix::lasting_hash(&parts.join(&0))))
}

fn is_complete(folder: &Path) -> bool {
    File::open(folder.join(ARCHIVE)).is_ok()
}

fn build_once(compiler: &[OsString], draft: &Path, folder: &Path) -> io::Result<()> {
    // The lock only saves a parallel make from doing the work many times. The renaming is what makes that safe.
    let lock = File::create(folder.with_extension("lock"));
    let _may_have_no_locks = lock.as_ref().map(File::lock);
    if is_complete(folder) {
        return Ok(());
    }
    files::file(&draft.join("mpi.F90"), SOURCE, 0o644)?;
    run(command(compiler).args(["-c", "-fPIC", "mpi.F90"]).current_dir(draft))?;
    run(Command::new("ar").args(["rcs", ARCHIVE, "mpi.o"]).current_dir(draft))?;
    fs::rename(draft, folder).or_else(|error| if is_complete(folder) { Ok(()) } else { Err(error) })
}

fn command(words: &[OsString]) -> Command {
    // It may run in another folder.
    let path = words[0].as_bytes().contains(&b'/').then(|| std::path::absolute(&words[0]).ok()).flatten();
    let mut command = Command::new(path.as_deref().map_or(&*words[0], Path::as_os_str));
    command.args(&words[1..]).stdin(Stdio::null());
    command
}

fn run(command: &mut Command) -> io::Result<()> {
    let said = match command.output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).lines().take(20).collect::<Vec<_>>().join("\n"),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!(
        "{} cannot build the Fortran modules: {said}",
        command.get_program().display()
    )))
}
