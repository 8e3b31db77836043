use std::collections::HashSet;
use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use super::request::OF_A_PROGRAM;
use super::table::{self, Meaning};
use super::translate_in;
use crate::cli::Command;
use crate::cli::run::Further;

/// Translates a line, which may begin with variables. Warnings follow, and an error takes its place.
fn translated(line: &str) -> String {
    let words = shlex::split(line).unwrap();
    let (variables, words) = words.split_at(words.iter().position(|word| word.starts_with('-')).unwrap());
    let environment =
        |name: &str| variables.iter().find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()));
    let words: Vec<OsString> = words.iter().map(Into::into).collect();
    let (sections, warnings) = match translate_in(&environment, "mpiexec", &words) {
        Ok(translation) => translation,
        Err(error) => return format!("{error:#}"),
    };
    Command::try_parse_from(&sections[0]).unwrap_or_else(|error| panic!("{line}: {error}"));
    let words = sections.join(&OsString::from(":"));
    let words = words[2..].iter().map(|word| word.to_str().unwrap());
    // The last depends on the host.
    let words =
        words.filter(|word| !["--", "--open-mpi-variables"].contains(word) && !word.starts_with("--max-ppn"));
    words.chain(warnings.iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
}

fn check(cases: &[(&str, &str)]) {
    cases.iter().for_each(|(line, expected)| assert_eq!(translated(line), *expected, "{line}"));
}

#[test]
fn the_table_names_each_spelling_once_and_only_flags_that_exist() {
    let (lull, mut seen) = (Command::command(), HashSet::new());
    let own: HashSet<_> =
        lull.find_subcommand("run").unwrap().get_arguments().flat_map(clap::Arg::get_long).collect();
    for row in table::rows() {
        row.spellings.split(' ').for_each(|spelling| assert!(seen.insert(spelling), "{spelling}"));
        let flags = match &row.meaning {
            Meaning::Is(flags) => flags,
            Meaning::ForAll(flag) => std::slice::from_ref(flag),
            _ => &[],
        };
        let names = flags.iter().map(|flag| flag[2..].split('=').next().unwrap());
        names.for_each(|name| assert!(own.contains(name) || name == "help", "{name}"));
    }
    let further = Further::command();
    assert_eq!(
        further.get_arguments().flat_map(clap::Arg::get_long).collect::<HashSet<_>>(),
        OF_A_PROGRAM.into()
    );
}

#[test]
fn flags_find_the_job_or_their_program() {
    check(&[
        ("-x A=1 a : -x A=2 -genvnone b -x : ", "--genv=A=1 --pass-env= a : --pass-env= --env=A=2 b -x"),
        ("-env A=1 -genv B 2=3 a", "--genv=B=2=3 --env=A=1 a"),
        ("-n 1 a : -hosts x,y b", "--in-order --hosts=x,y --ranks=1 a : b"),
        ("-H x -H y a : --hostfile f b", "--on=x,y a : --on-file=f b"),
        ("-s all a", "--stdin=all a"),
        ("-s a", "--stage a"),
        ("-trace file -wait=block a", "--trace=file --wait=block a"),
        ("-trace -n 2 a", "-trace: lull cannot do that; use --trace FILE or --report"),
        ("-hosts-group n[1-2] a", "--hosts=n1,n2 a"),
        (
            "--output tag,dir=logs:nocopy a",
            "--tag-output --stdout=logs/1/rank.%R/stdout --stderr=logs/1/rank.%R/stderr a",
        ),
    ]);
}

#[test]
fn several_flags_make_one_binding() {
    check(&[
        ("--map-by core a", "--map-by=block a"),
        ("--map-by socket a", "--spread=socket --bind-to=socket a"),
        ("-map-by socket a", "--spread=socket a"),
        ("--bind-to core:overload-allowed --map-by Socket:PE=4 a", "--spread=socket --bind-to=core:4 a"),
        ("--map-by node:PE=2 --use-hwthread-cpus a", "--bind-to=hwthread:2 --map-by=round-robin a"),
        ("--map-by ppr:2:node:pe=3:OVERSUBSCRIBE a", "--bind-to=core:3 --ppn=2 --map-by=packed a"),
        ("--map-by numa --rank-by core --bind-to none a", "--spread=numa=even --bind-to=none a"),
        ("-binding 'domain=[0x5,a0];order=scatter' a", "--spread=socket --bind-to=user:0+2,5+7 a"),
        (
            "OMP_NUM_THREADS=2 I_MPI_PIN_DOMAIN=omp -genv OMP_NUM_THREADS 6,1 a",
            "--bind-to=hwthread:6 --genv=OMP_NUM_THREADS=6,1 a",
        ),
        ("I_MPI_PIN_PROCESSOR_LIST=4-6,0 -- a", "--bind-to=user:4,5,6,0 a"),
        ("I_MPI_PIN=off I_MPI_PIN_DOMAIN=socket -- a", "a"),
    ]);
}

#[test]
fn variables_yield_to_flags_and_to_lulls_own() {
    check(&[
        ("HYDRA_BINDING=core -bind-to none a", "--bind-to=none a"),
        ("I_MPI_HYDRA_HOST_FILE=f -- a", "--in-order --hostfile=f a"),
        ("I_MPI_HYDRA_HOST_FILE=f -H x a", "--hosts=x a"),
        ("HYDRA_LAUNCHER_EXEC=mine LULL_RSH=other -- a", "a"),
        ("LULL_RSH=other --mca plm_rsh_agent mine a", "--rsh=mine a"),
        ("HYDRA_LAUNCHER=rsh -launcher ssh a", "--launcher=ssh a"),
        (
            "HYDRA_BOOTSTRAP=slurm HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher -- a",
            "--launcher=auto --rsh-args= a",
        ),
        ("OMPI_MCA_plm_rsh_agent=x --mca plm_rsh_agent 'y : z' --mca btl self a", "--rsh=y a"),
        ("OMPI_MCA_btl_tcp_port_min_v4=5000 --mca btl_tcp_port_range_v4 10 a", "--port-range=5000-5009 a"),
        ("HYDRA_DEBUG=0 I_MPI_PERHOST=4 -ppn 2 a", "--ppn=4 --ppn=2 a"),
        (
            "I_MPI_PIN_ORDER=odd -- a",
            "a I_MPI_PIN_ORDER=odd is ignored: lull cannot order ranks by \"odd\"; see its --spread",
        ),
    ]);
}

#[test]
fn open_mpis_parameters_come_from_the_users_file_last() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".prte")).unwrap();
    let text = "# mine\r\nbtl = self\r\nrmaps_base_n_pernode = 3\r\nplm_ssh_agent = \"rsh\"";
    std::fs::write(home.path().join(".prte/mca-params.conf"), text).unwrap();
    let with_home = |line| translated(&format!("HOME={} {line}", home.path().display()));
    assert_eq!(with_home("OMPI_MCA_rmaps_base_n_pernode=2 --mca btl tcp a"), "--ppn=2 --rsh=rsh a");
    assert_eq!(with_home("-- a"), "a");
}

#[test]
fn what_lull_cannot_do_on_a_signal_or_a_failure_is_said() {
    check(&[
        ("--forward-signals SIGXCPU,alrm,10 a", "a"),
        ("--forward-signals SIGIO a", "--forward-signals: lull cannot pass on SIGIO; send it to the ranks"),
        ("--mca orte_abort_on_non_zero_status 1 a", "a"),
        (
            "--mca orte_abort_on_non_zero_status 0 a",
            "a orte_abort_on_non_zero_status=0 is ignored: a failure always ends the job",
        ),
    ]);
}

#[test]
fn a_file_of_programs_is_read_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("programs");
    let read = |text: &str| {
        std::fs::write(&path, text).unwrap();
        translated(&format!("-configfile {} -l", path.display()))
    };
    let text = "\u{feff}# coupled\r\n-genv A 1\r\n-n 1\t\\\r\n  air 'a b' : \r\n\r\n-n\u{a0}2 sea # last";
    assert_eq!(read(text), "--tag-output --genv=A=1 --ranks=1 air a b : --ranks=2 sea");
    assert_eq!(read("a in#1 'b #2' # it's c"), "--tag-output a in#1 b #2");
    assert!(read("# none\n").ends_with("names no program"));
    assert!(read("a\nb 'c").ends_with("line 2: a quote is not closed"));
    assert!(read(&format!("-configfile {}", path.display())).contains("without end"));
}
