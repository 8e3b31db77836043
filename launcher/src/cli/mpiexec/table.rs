//! Every flag and variable of MPICH's Hydra, Intel MPI and Open MPI. `docs/mpiexec.md` is made from this table.

use std::ffi::OsString;

use Meaning::{ForAll, Is, Needless, Read, Refused};
use Source::{Intel, Mpich, OpenMpi, Several};
use anyhow::Result;

use super::request::Request;
use super::{mapping, values};

pub struct Row {
    pub source: Source,
    /// Flags, variables in capitals, and Open MPI's parameters. A variable is like the flag with its value, or if
    /// that takes none, like the flag itself unless it is false.
    pub spellings: &'static str,
    /// A word for each value.
    pub values: &'static str,
    pub meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// MPICH, and often Intel MPI, which descends from it.
    Mpich,
    Intel,
    OpenMpi,
    Several,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(test), expect(dead_code, reason = "only the page has the explanations"))]
pub enum Meaning {
    /// These flags of `lull run`, with the value in place of `{}`.
    Is(&'static [&'static str]),
    /// This flag, for each program.
    ForAll(&'static str),
    /// What the text says, and the function does.
    Read(&'static str, fn(&mut Request, &[OsString]) -> Result<()>),
    /// It cannot matter to lull, for this reason.
    Needless(&'static str),
    /// With what to do instead.
    Refused(&'static str),
}

const fn row(source: Source, spellings: &'static str, values: &'static str, meaning: Meaning) -> Row {
    Row { source, spellings, values, meaning }
}

pub fn rows() -> impl Iterator<Item = &'static Row> {
    TOPICS.iter().flat_map(|(_, rows)| *rows)
}

/// The row for a flag, which `next` follows. The number of dashes counts only where two rows differ in it.
pub fn find(flag: &str, next: &str) -> Option<&'static Row> {
    // Two flags mean different things to different launchers, or to lull, and only what follows tells which.
    let flag = match flag {
        "-s" if next != "all" && !next.starts_with(|c: char| c.is_ascii_digit()) => "--preload-binary",
        "-trace" if next.starts_with('-') => "-trace-pt2pt",
        flag => flag,
    };
    let with = |is_it: &dyn Fn(&str) -> bool| rows().find(|row| row.spellings.split(' ').any(is_it));
    let bare = flag.trim_start_matches('-');
    with(&|it| it == flag).or_else(|| with(&|it| it.starts_with('-') && it.trim_start_matches('-') == bare))
}

const INTERNAL: Meaning = Needless("It concerns that launcher's insides");
const TUNING: Meaning = Needless("It tunes that library");
const ANYWAY: Meaning = Needless("lull does that anyway");
const WRAPPER: Meaning =
    Refused("put the tool before the program, as in `mpiexec -n 2 xterm -e gdb ./solver`");
const NO_RECOVERY: Meaning = Refused("a failure always ends the job");

#[rustfmt::skip]
pub const TOPICS: &[(&str, &[Row])] = &[
    ("Programs", &[
        row(Several, "-n -np -c", "N", Is(&["--ranks={}"])),
        row(Several, "-wdir -wd", "FOLDER", Is(&["--wdir={}"])),
        row(Several, "-path", "FOLDERS", Is(&["--path={}"])),
        row(Intel, "-gwdir", "FOLDER", ForAll("--wdir={}")),
        row(Intel, "-gpath", "FOLDERS", ForAll("--path={}")),
        row(Several, "-configfile --app", "FILE", Read("Reads [a file of programs](#files-of-programs)", values::file_of_programs)),
        row(Mpich, "-usize", "N", Read("`--universe-size`. `SYSTEM` and `INFINITE` give the hosts' slots", values::universe_size)),
        row(Several, "-timeout I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", "SECONDS", Is(&["--timeout={}"])),
        row(OpenMpi, "--preload-binary", "", Is(&["--stage"])),
        row(Several, "-h -help", "", Is(&["--help"])),
        row(Several, "-V -version -info", "", Read("Prints lull's version", values::version)),
        row(Several, "-v -verbose -debug -d -debug-devel -debug-daemons -show-progress HYDRA_DEBUG I_MPI_HYDRA_DEBUG", "", Is(&["--verbose"])),
        row(OpenMpi, "--mca --gmca --omca --prtemca --pmixmca --gpmixmca", "KEY VALUE", Read("Sets one of [Open MPI's parameters](#variables)", values::parameter)),
        row(OpenMpi, "--allow-run-as-root -q --quiet", "", ANYWAY),
        row(Several, "-soft -arch -file", "VALUE", Refused("give the number of ranks with -n, and their hosts with --hosts")),
        row(Several, "-tune -am", "FILE", Refused("give the file's variables with --genv, and leave out its tuning")),
        row(OpenMpi, "--preload-files", "FILES", Refused("--stage sends the program and its libraries, and data needs a shared folder")),
        row(OpenMpi, "--set-cwd-to-session-dir", "", Refused("name a folder with --wdir")),
        row(OpenMpi, "--index-argv-by-rank", "", Refused("ranks find their number in PMI_RANK")),
        row(OpenMpi, "--do-not-launch", "", Refused("run `true` with --report-hosts or --report-bindings")),
        row(Intel, "-umask -gumask", "MASK", Refused("set it in a script that runs the program")),
    ]),
    ("Hosts", &[
        row(Mpich, "-f -hostfile I_MPI_HYDRA_HOST_FILE", "FILE", Is(&["--hostfile={}", "--in-order"])),
        row(Mpich, "-machinefile", "FILE", Read("The same, and `I_MPI_PERHOST` is ignored", values::machinefile)),
        row(Mpich, "-hosts -host -hostlist -machines -machinelist", "LIST", Is(&["--hosts={}", "--in-order"])),
        row(Several, "-machine", "HOSTS", Read("`-machinefile` if there is such a file, as for Intel, and otherwise `-hosts`", values::machine)),
        row(Several, "--hostfile --machinefile --default-hostfile orte_default_hostfile prte_default_hostfile", "FILE", Is(&["--hostfile={}"])),
        row(Several, "--hosts --host -H", "LIST", Is(&["--hosts={}"])),
        row(Intel, "-hosts-group I_MPI_HYDRA_HOSTS_GROUP", "RANGES", Read("`--hosts`, from ranges such as `n[01-16]`", values::host_ranges)),
        row(OpenMpi, "--add-host", "LIST", Is(&["--add-hosts={}"])),
        row(OpenMpi, "--add-hostfile", "FILE", Read("`--add-hosts`, from a file", values::add_hostfile)),
        row(Several, "-ppn -perhost -grr -N -npernode I_MPI_PERHOST rmaps_base_n_pernode rmaps_ppr_n_pernode", "N", Read("`--ppn`. `all` and `allcores` count this host's CPUs and cores", values::ranks_per_host)),
        row(OpenMpi, "--pernode rmaps_base_pernode rmaps_ppr_pernode", "", Is(&["--ppn=1"])),
        row(Several, "-rr --bynode --loadbalance rmaps_base_bynode", "", Is(&["--map-by=round-robin"])),
        row(OpenMpi, "--byslot --bycore", "", Is(&["--map-by=block"])),
        row(OpenMpi, "--rankfile -rf orte_rankfile rmaps_rank_file_path", "FILE", Is(&["--rankfile={}"])),
        row(Several, "-skip-launch-node -nolocal rmaps_base_no_schedule_local", "", Is(&["--skip-local"])),
        row(Mpich, "-order-nodes", "ORDER", Is(&["--sort-hosts={}"])),
        row(OpenMpi, "--nooversubscribe rmaps_base_no_oversubscribe", "", Is(&["--no-oversubscribe"])),
        row(OpenMpi, "--oversubscribe rmaps_base_oversubscribe", "", Read("`--map-by packed` in place of `block`", mapping::oversubscribe)),
        row(OpenMpi, "rmaps", "MAPPER", Read("`seq` is `--in-order`", mapping::mapper)),
        row(Mpich, "-rmk HYDRA_RMK I_MPI_HYDRA_RMK", "NAME", Read("`user` is `--no-allocation`. lull recognises the others by itself", values::resource_manager)),
        row(Several, "-print-rank-map --display-map --display-devel-map --display-allocation --display-devel-allocation --display-diffable-map --output-proctable", "", Is(&["--report-hosts"])),
        row(OpenMpi, "--display", "WHAT", Read("`map` and `allocation` are `--report-hosts`, and `bindings` is `--report-bindings`", values::display)),
        row(Several, "-hybrid-hosts --hetero-nodes --hetero-apps --do-not-resolve", "", ANYWAY),
        row(Mpich, "-rankmap", "MAP", Refused("use --rankfile")),
        row(OpenMpi, "--max-vm-size", "N", Refused("name fewer hosts")),
    ]),
    ("Binding", &[
        row(Several, "-bind-to -binding HYDRA_BINDING hwloc_base_binding_policy hwloc_default_binding_policy", "WHAT", Read("`--bind-to`. Also takes Open MPI's qualifiers, and Intel's `pin=`, `cell=`, `map=`, `domain=` and `order=`", mapping::bind_to)),
        row(Several, "--map-by rmaps_base_mapping_policy rmaps_default_mapping_policy", "POLICY", Read("See [mapping](#mapping)", mapping::map_and_bind)),
        row(Mpich, "-map-by HYDRA_MAPPING", "POLICY", Read("The same, but a part of a host by itself binds nothing", mapping::map_only)),
        row(OpenMpi, "--rank-by rmaps_base_ranking_policy rmaps_default_ranking_policy", "WHAT", Read("`node` is `--map-by round-robin`, and `slot` makes that `balanced`. `core` and `fill` keep neighbouring ranks in one part", mapping::rank_by)),
        row(OpenMpi, "--ppr rmaps_base_pattern rmaps_ppr_pattern", "N:PART", Read("`--map-by ppr:N:PART`", mapping::ppr)),
        row(OpenMpi, "--npersocket rmaps_base_n_persocket rmaps_ppr_n_persocket", "N", Read("`--map-by ppr:N:socket`", mapping::per_socket)),
        row(OpenMpi, "--bysocket", "", Read("`--map-by socket`", mapping::by_socket)),
        row(OpenMpi, "--bind-to-core", "", Read("`--bind-to core`", mapping::to_core)),
        row(OpenMpi, "--bind-to-socket", "", Read("`--bind-to socket`", mapping::to_socket)),
        row(OpenMpi, "--cpus-per-proc --cpus-per-rank rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", "N", Read("`--map-by :PE=N`", mapping::cpus_per_rank)),
        row(OpenMpi, "--use-hwthread-cpus hwloc_base_use_hwthreads_as_cpus", "", Read("Makes that, and `PE=N`, count hardware threads", mapping::count_threads)),
        row(OpenMpi, "--cpu-set --cpu-list hwloc_base_cpu_set hwloc_base_cpu_list hwloc_default_cpu_list", "LIST", Is(&["--cores={}"])),
        row(Several, "--report-bindings HYDRA_TOPO_DEBUG hwloc_base_report_bindings", "", Is(&["--report-bindings"])),
        row(Intel, "I_MPI_PIN", "SWITCH", Read("On is `--bind-to even`, and off overrules the other variables", mapping::pin)),
        row(Intel, "I_MPI_PIN_CELL", "CELL", Read("`unit` is `--bind-to hwthread`, and `core` is `--bind-to core`", mapping::pin_cell)),
        row(Intel, "I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS", "LIST", Read("`--bind-to user:LIST`. Also takes `all`, `allcores` and `allsocks`, with `:map=`", mapping::pin_list)),
        row(Intel, "I_MPI_PIN_DOMAIN", "DOMAIN", Read("`--bind-to` a part, `auto`, a number of CPUs, `omp` for `OMP_NUM_THREADS` of them, or `[MASKS]`", mapping::pin_domain)),
        row(Intel, "I_MPI_PIN_ORDER", "ORDER", Read("`scatter` is `--spread socket`, and `bunch` and `spread` are `--spread socket=even`", mapping::pin_order)),
        row(Mpich, "-gpus-per-proc", "N", Read("`--gpus-per-rank`, unless it is `auto`", values::gpus)),
        row(Mpich, "-membind HYDRA_MEMBIND", "POLICY", Read("`none` and `firsttouch` are what lull does. Others are refused: use `numactl`", mapping::memory_policy)),
        row(Mpich, "-topolib HYDRA_TOPOLIB I_MPI_HYDRA_TOPOLIB", "NAME", Needless("lull reads the kernel's files")),
        row(Several, "-cpu-bind -gpu-subdevs-per-proc --cartofile -cf --slot-list I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "VALUE", Refused("use --bind-to, --cores and --gpus-per-rank")),
        row(OpenMpi, "--display-topo", "", Refused("use lstopo, or --report-bindings")),
    ]),
    ("Environment", &[
        row(Mpich, "-env", "NAME VALUE", Is(&["--env={}"])),
        row(Mpich, "-genv", "NAME VALUE", Is(&["--genv={}"])),
        row(OpenMpi, "-x --set-env", "NAME[=VALUE]", Read("`--genv` before the first program, and `--env` after a `:`", values::export)),
        row(OpenMpi, "mca_base_env_list", "LIST", Read("`--genv` for each item between semicolons", values::export_list)),
        row(Mpich, "-envlist", "NAMES", Is(&["--pass-env={}"])),
        row(Mpich, "-envnone", "", Is(&["--pass-env="])),
        row(Mpich, "-envall", "", Is(&["--pass-env=*"])),
        row(Mpich, "-genvlist", "NAMES", ForAll("--pass-env={}")),
        row(Mpich, "-genvnone", "", ForAll("--pass-env=")),
        row(Mpich, "-genvall", "", ForAll("--pass-env=*")),
        row(Mpich, "HYDRA_ENV I_MPI_HYDRA_ENV", "WHICH", Read("`none` is `-genvnone`, and `all` is `-genvall`", values::pass_all_or_none)),
        row(Intel, "-envexcl", "NAMES", Is(&["--unset={}"])),
        row(Several, "-genvexcl --unset-env", "NAMES", ForAll("--unset={}")),
        row(OpenMpi, "--fwd-environment --noprefix --no-app-prefix", "", ANYWAY),
        row(OpenMpi, "--prefix --pmix-prefix --app-pmix-prefix", "FOLDER", Needless("Ranks get the launcher's `PATH` and `LD_LIBRARY_PATH`")),
        row(OpenMpi, "--prepend-env --append-env", "NAME VALUE", Refused("give the whole value with --genv")),
        row(Several, "-memory-alloc-kinds", "KINDS", Needless("lull has only the host's memory, and `MPI_INFO_ENV` says so")),
        row(Several, "-initial-errhandler", "NAME", Refused("call MPI_Comm_set_errhandler, or open a session with a handler")),
    ]),
    ("Input and output", &[
        row(Several, "-l -prepend-rank --tag-output orte_tag_output", "", Is(&["--tag-output"])),
        row(Mpich, "-prepend-pattern", "PATTERN", Is(&["--tag={}"])),
        row(Several, "--timestamp-output -prepend-timestamp orte_timestamp_output", "", Is(&["--tag=[%d][%r] "])),
        row(Mpich, "MPIEXEC_PREFIX_DEFAULT", "", Is(&["--tag=%r>"])),
        row(Mpich, "MPIEXEC_PREFIX_STDERR MPIEXEC_PREFIX_STDOUT", "PATTERN", Read("`--tag` for both streams, with `%d` for the rank", values::gforker_prefix)),
        row(Mpich, "-outfile-pattern -outfile", "PATTERN", Is(&["--stdout={}"])),
        row(Mpich, "-errfile-pattern -errfile", "PATTERN", Is(&["--stderr={}"])),
        row(OpenMpi, "--output-filename --output-directory orte_output_filename", "FOLDER", Read("Writes `FOLDER/1/rank.N/stdout` and `stderr`, with `--tee` unless `:nocopy` follows", values::output_folder)),
        row(OpenMpi, "--output", "LIST", Read("Takes `tag`, `timestamp`, `merge-stderr-to-stdout`, `dir=FOLDER`, and `file=NAME` for `NAME.1.N.out` and `.err`", values::output)),
        row(OpenMpi, "--merge-stderr-to-stdout", "", Is(&["--merge-stderr"])),
        row(Several, "--stdin -s MPIEXEC_STDIN_DEST", "RANKS", Is(&["--stdin={}"])),
        row(Mpich, "-print-all-exitcodes -exitinfo", "", Read("Says that only the first failure is reported", values::exit_codes)),
        row(Intel, "-ordered-output", "", Needless("Lines always stay whole")),
        row(Several, "-silent-abort --no-aggregate-help --report-child-jobs-separately", "", Needless("A job ends with at most one message")),
        row(OpenMpi, "--stream-buffering", "MODE", Needless("Each line is written as soon as it ends")),
        row(OpenMpi, "--xml", "", Refused("use --tag or --stdout")),
        row(Several, "--xml-file -output-from", "VALUE", Refused("use --tag or --stdout")),
        row(OpenMpi, "--report-pid --report-uri --report-events", "WHERE", Refused("the shell's $! is the launcher, and `lull top` finds its job")),
    ]),
    ("Login and network", &[
        row(Mpich, "-launcher -bootstrap HYDRA_BOOTSTRAP HYDRA_LAUNCHER I_MPI_HYDRA_BOOTSTRAP", "KIND", Read("`--launcher`. `rsh` is `--rsh rsh`, and a batch system's name is `auto`", values::launcher)),
        row(OpenMpi, "plm", "KIND", Read("`rsh` and `ssh` are `--launcher ssh`", values::launch_component)),
        row(Mpich, "-launcher-exec -bootstrap-exec -r HYDRA_BOOTSTRAP_EXEC HYDRA_LAUNCHER_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC", "COMMAND", Is(&["--rsh={}"])),
        row(OpenMpi, "orte_rsh_agent plm_rsh_agent plm_ssh_agent", "COMMANDS", Read("`--rsh`, with the first of them", values::first_shell)),
        row(Several, "-bootstrap-exec-args HYDRA_LAUNCHER_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS plm_rsh_args plm_ssh_args", "WORDS", Read("`--rsh-args`", values::shell_arguments)),
        row(OpenMpi, "plm_rsh_disable_qrsh plm_ssh_disable_qrsh", "", Read("`--launcher ssh` under Grid Engine", values::without_qrsh)),
        row(OpenMpi, "plm_slurm_args", "WORDS", Refused("give srun's options in its variables, or start the program with srun")),
        row(Mpich, "-enable-x", "", Is(&["--rsh-args=-X"])),
        row(Mpich, "-disable-x", "", Needless("ssh forwards no display unless it is asked to")),
        row(Several, "-branch-count I_MPI_HYDRA_BRANCH_COUNT", "N", Read("`--fanout`, where 0 and -1 mean no tree", values::fanout)),
        row(OpenMpi, "plm_rsh_no_tree_spawn plm_ssh_no_tree_spawn", "", Is(&["--fanout=1048576"])),
        row(Several, "--spawn-timeout I_MPI_JOB_STARTUP_TIMEOUT", "SECONDS", Is(&["--launch-timeout={}"])),
        row(Several, "-iface HYDRA_IFACE I_MPI_HYDRA_IFACE btl_tcp_if_include", "NAMES", Is(&["--iface={}"])),
        row(OpenMpi, "btl_tcp_if_exclude", "NAMES", Read("lull passes over `lo`, `docker` and `virbr` anyway. For others, use `--iface`", values::excluded_interfaces)),
        row(Mpich, "MPIEXEC_PORTRANGE MPIEXEC_PORT_RANGE MPICH_PORTRANGE MPICH_PORT_RANGE MPIR_CVAR_PORTRANGE MPIR_CVAR_PORT_RANGE MPIR_CVAR_CH3_PORT_RANGE I_MPI_PORT_RANGE", "LOW:HIGH", Read("`--port-range`, unless it is `0:0`", values::port_range)),
        row(OpenMpi, "btl_tcp_port_min_v4", "PORT", Read("The start of `--port-range`", values::first_port)),
        row(OpenMpi, "btl_tcp_port_range_v4", "N", Read("Its length", values::port_count)),
        row(Mpich, "-localhost", "NAME", Needless("Agents answer through the remote shell")),
        row(Mpich, "-disable-hostname-propagation -enable-hostname-propagation HYDRA_HOSTNAME_PROPAGATION", "", Needless("Ranks publish their addresses")),
        row(Several, "-nameserver --ompi-server I_MPI_HYDRA_NAMESERVER", "ADDRESS", Refused("pass the port's name to the other job, in a file for example")),
        row(OpenMpi, "--launch-agent --exec-agent", "COMMAND", Refused("--agent names lull on the other hosts, and a wrapper goes before the program")),
        row(OpenMpi, "--dvm --hnp --terminate", "", Refused("each job has its own agents")),
    ]),
    ("Failures, tools and internals", &[
        row(Several, "-disable-auto-cleanup -dac --enable-recovery --continuous", "", NO_RECOVERY),
        row(OpenMpi, "--with-ft --max-restarts --runtime-options", "VALUE", NO_RECOVERY),
        row(Several, "-enable-auto-cleanup --disable-recovery -cleanup", "", ANYWAY),
        row(OpenMpi, "--forward-signals ess_base_forward_signals", "LIST", Read("Refused unless lull passes on those [signals](launching.md#signals) anyway", values::forwarded_signals)),
        row(OpenMpi, "orte_abort_on_non_zero_status prte_abort_on_non_zero_status", "SWITCH", Read("Off is refused: a failure always ends the job", values::abort_on_failure)),
        row(Intel, "I_MPI_JOB_TIMEOUT_SIGNAL I_MPI_JOB_ABORT_SIGNAL", "SIGNAL", Refused("ranks get SIGTERM, and SIGKILL after --grace")),
        row(OpenMpi, "--get-stack-traces --report-state-on-timeout", "", Refused("use `lull top` on a job that hangs; a deadlock is reported anyway")),
        row(Several, "-gdb -tv --debug -aps -mps -check_mpi -check --stop-on-exec --stop-in-init --stop-in-app", "", WRAPPER),
        row(Several, "-gdba -gdb-args -gtool -gtoolfile --debugger --xterm I_MPI_GTOOL", "VALUE", WRAPPER),
        row(Intel, "-trace-pt2pt -trace-collectives -trace-imbalance -prot", "", Refused("use --trace FILE or --report")),
        row(Mpich, "-pmi-port", "", Refused("ranks find the launcher by PMI_FD")),
        row(Several, "-demux -pmi-connect -tmpdir --personality --gpu-support", "VALUE", INTERNAL),
        row(Several, "-profile -pmi-aggregate -pmi-noaggregate --novm --use-regexp --leave-session-attached --debug-daemons-file", "", INTERNAL),
        row(Intel, "-rdma -RDMA -dapl -DAPL -ib -IB -tmi -TMI -mx -MX -psm -PSM -psm2 -PSM2 -ofi -OFI", "", TUNING),
    ]),
];
