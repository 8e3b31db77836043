//! Finding a program, and reading what it asks of the dynamic loader.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use elf::ElfBytes;
use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_STRSZ, DT_STRTAB, PT_DYNAMIC, PT_LOAD, STT_FUNC};
use elf::dynamic::DynamicTable;
use elf::endian::NativeEndian;
use elf::file::Class;

use crate::failure::{self, Failure};

/// The two names of the library with MPICH's ABI.
pub const MPI_LIBRARY: &str = lull_prefix::MPICH_LIBRARY;
pub const MPI_LIBRARY_ALIAS: &str = "libmpich.so.12";

/// How the names of MPI's C libraries begin.
pub const MPI_LIBRARIES: [&str; 3] = ["libmpi.so", "libmpich.so", "libmpi_abi.so"];
/// Libraries that never load MPI of their own accord.
pub const C_RUNTIME: [&str; 8] =
    ["ld-", "libc.so", "libdl.so", "libgcc_s.so", "libm.so", "libpthread.so", "librt.so", "libutil.so"];
/// Prefixes of the functions by which a program loads or starts other code.
const LOADERS: [&str; 7] = ["dlopen", "dlmopen", "exec", "fexec", "popen", "posix_spawn", "system"];

/// Where this command is installed. An upgrade may since have put another release there.
pub fn own_path() -> OsString {
    let path = std::env::current_exe().map_or("lull".into(), PathBuf::into_os_string);
    path.as_bytes().strip_suffix(b" (deleted)").map(|path| OsStr::from_bytes(path).into()).unwrap_or(path)
}

/// Looks for `name` as a shell in `folder` would, then in `folder` itself, then in `fallback`.
pub fn find(
    name: &OsStr,
    search_path: Option<&OsStr>,
    folder: &Path,
    fallback: &Path,
) -> Result<PathBuf, Failure> {
    let bare = !name.as_bytes().contains(&b'/');
    let search_path = bare.then(|| std::env::split_paths(search_path.unwrap_or("/usr/bin:/bin".as_ref())));
    let folders = search_path.into_iter().flatten().map(|entry| folder.join(entry));
    let mut error = io::Error::from_raw_os_error(libc::ENOENT);
    for path in folders.chain([folder.into(), fallback.into()]).map(|folder| folder.join(name)) {
        match path.metadata() {
            Ok(found) if found.is_file() && found.permissions().mode() & 0o111 != 0 => return Ok(path),
            Ok(found) if found.is_file() => error = io::Error::other("it is not executable (try chmod +x)"),
            Ok(_) if !bare => error = io::Error::other("it is not a file"),
            Err(refusal) if !bare && refusal.kind() != io::ErrorKind::NotFound => error = refusal,
            _ => {}
        }
    }
    if error.kind() == io::ErrorKind::NotFound {
        let name = name.to_string_lossy();
        let cause = match name.strip_suffix('\r') {
            Some(name) => {
                format!("{name}: its name ends with a carriage return; save the script with LF line ends")
            }
            None => format!("{name}: program not found"),
        };
        return Err(Failure::new(failure::NOT_FOUND, format!("cannot run {cause}")));
    }
    Err(cannot_run(name, &error))
}

/// Explains why a program that exists did not start.
pub fn cannot_run(name: &OsStr, error: &io::Error) -> Failure {
    let name = name.display();
    if error.kind() == io::ErrorKind::NotFound {
        let cause = "its interpreter was not found (a script's first line may be wrong, or end in CRLF)";
        return Failure::new(failure::NOT_FOUND, format!("cannot run {name}: {cause}"));
    }
    Failure::new(failure::NOT_EXECUTABLE, format!("cannot run {name}: {error}"))
}

/// The folders of a loader's search list, for a file in `origin` and a rank that runs in `current`.
pub fn folders(list: &OsStr, origin: &Path, current: &Path) -> Vec<PathBuf> {
    let expand = |entry: PathBuf| match entry.strip_prefix("$ORIGIN").or(entry.strip_prefix("${ORIGIN}")) {
        Ok(rest) => origin.join(rest),
        Err(_) => current.join(&entry),
    };
    if list.is_empty() { Vec::new() } else { std::env::split_paths(list).map(expand).collect() }
}

pub fn default_folders() -> [PathBuf; 4] {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    [multiarch.as_str(), "/usr/lib64", "/lib64", "/usr/lib"].map(PathBuf::from)
}

fn map(path: &Path) -> io::Result<memmap2::Mmap> {
    // SAFETY: the mapping is only read, with bounds checks, so a change to the file at worst gives a
    // wrong answer. Truncating the file would equally kill the ranks that are about to map it.
    File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) })
}

/// Whether MPICH or a descendant is linked into the program. The names of its settings survive stripping.
pub fn contains_mpich(path: &Path) -> bool {
    // Put together here, so that this command does not hold it too.
    let setting = "mpir_cvar_async_progress".to_uppercase();
    let search = |bytes: &[u8]| {
        let file = ElfBytes::<NativeEndian>::minimal_parse(bytes).ok()?;
        let (constants, _) = file.section_data(&file.section_header_by_name(".rodata").ok()??).ok()?;
        memchr::memmem::find(constants, setting.as_bytes())
    };
    map(path).is_ok_and(|bytes| search(&bytes).is_some())
}

/// Whether the library defines some of MPI's C functions, without being an MPI.
pub fn is_profiler(path: &Path) -> bool {
    let check = |bytes: &[u8]| {
        let (symbols, names) =
            ElfBytes::<NativeEndian>::minimal_parse(bytes).ok()?.dynamic_symbol_table().ok()??;
        let functions = || {
            let defined = symbols.iter().filter(|it| !it.is_undefined() && it.st_symtype() == STT_FUNC);
            defined.filter_map(|it| names.get_raw(it.st_name as usize).ok())
        };
        // Fortran's bindings have such names in capitals.
        let is_c = |name: &[u8]| name.starts_with(b"MPI_") && name.iter().any(u8::is_ascii_lowercase);
        Some(functions().any(is_c) && !functions().any(|name| name.starts_with(b"PMPI_")))
    };
    map(path).is_ok_and(|bytes| check(&bytes) == Some(true))
}

/// The dynamic section of a program or library. It is empty for a script or a static program.
#[derive(Default)]
pub struct Executable {
    pub needed: Vec<OsString>,
    /// The search list that comes before `LD_LIBRARY_PATH`, and the one that comes after.
    pub rpath: Option<OsString>,
    pub runpath: Option<OsString>,
    /// Where in the file the low byte of the RPATH entry's tag is.
    rpath_tag: Option<usize>,
    loads_code: bool,
}

impl Executable {
    /// A program that cannot be read may still run, and is treated like a script.
    pub fn inspect(path: &Path) -> Self {
        map(path).map(|bytes| Self::parse(&bytes)).unwrap_or_default()
    }

    pub fn parse(bytes: &[u8]) -> Self {
        Self::parse_dynamic(bytes).unwrap_or_default()
    }

    fn parse_dynamic(bytes: &[u8]) -> Option<Self> {
        let file = ElfBytes::<NativeEndian>::minimal_parse(bytes).ok()?;
        let (segments, class) = (file.segments()?, file.ehdr.class);
        let dynamic = segments.iter().find(|segment| segment.p_type == PT_DYNAMIC)?;
        let entries = DynamicTable::new(NativeEndian, class, file.segment_data(&dynamic).ok()?);
        let value = |tag| entries.iter().find(|entry| entry.d_tag == tag).map(|entry| entry.d_val());
        let address = value(DT_STRTAB)?;
        let load = segments.iter().filter(|it| it.p_type == PT_LOAD && it.p_vaddr <= address).last()?;
        let start = load.p_offset.checked_add(address - load.p_vaddr)? as usize;
        let strings = bytes.get(start..)?.get(..value(DT_STRSZ)? as usize)?;
        let string = |offset: u64| {
            Some(
                OsStr::from_bytes(strings.get(offset as usize..)?.split(|&byte| byte == 0).next()?)
                    .to_owned(),
            )
        };
        let word = if class == Class::ELF64 { 8 } else { 4 };
        let low_byte = if cfg!(target_endian = "big") { word - 1 } else { 0 };
        let rpath_index = entries.iter().position(|entry| entry.d_tag == DT_RPATH);
        let is_loader = |name: &[u8]| LOADERS.iter().any(|loader| name.starts_with(loader.as_bytes()));
        Some(Self {
            needed: entries
                .iter()
                .filter(|it| it.d_tag == DT_NEEDED)
                .filter_map(|it| string(it.d_val()))
                .collect(),
            rpath: value(DT_RPATH).and_then(string),
            runpath: value(DT_RUNPATH).and_then(string),
            rpath_tag: rpath_index.map(|index| dynamic.p_offset as usize + index * 2 * word + low_byte),
            loads_code: strings.split(|&byte| byte == 0).any(is_loader),
        })
    }

    /// False only for a program that links nothing but the C runtime and cannot load or start other code.
    pub fn may_load_mpi(&self) -> bool {
        let is_runtime =
            |name: &OsString| C_RUNTIME.iter().any(|it| name.as_bytes().starts_with(it.as_bytes()));
        self.needed.is_empty() || self.loads_code || !self.needed.iter().all(is_runtime)
    }

    /// Which of lull's libraries to load for it. Either serves both ABIs, but only the one that it names keeps
    /// another MPI from loading as well.
    pub fn mpi_library(&self) -> &'static str {
        let standard = lull_prefix::STANDARD_LIBRARY;
        if self.needed.iter().any(|name| name == standard) { standard } else { MPI_LIBRARY }
    }

    /// Whether it names an MPI library, or the bindings of one.
    pub fn links_mpi(&self) -> bool {
        self.needed.iter().any(|name| name.as_bytes().starts_with(b"libmpi"))
    }

    /// Open MPI has another ABI and speaks no PMI-1, so each of its ranks would run as a job of one.
    pub fn refuse_open_mpi(&self, name: &OsStr) -> Result<(), Failure> {
        if self.needed.iter().any(|library| library == "libmpi.so.40") {
            let cause = "it is linked to Open MPI; rebuild it with the mpicc in `lull prefix`";
            return Err(cannot_run(name, &io::Error::other(cause)));
        }
        Ok(())
    }

    /// Turns an RPATH in the parsed `bytes` into a RUNPATH, which `LD_LIBRARY_PATH` can override.
    pub fn demote_rpath(&self, bytes: &mut [u8]) {
        if let Some(tag) = self.rpath_tag.filter(|_| self.runpath.is_none()) {
            bytes[tag] = DT_RUNPATH as u8;
        }
    }
}
