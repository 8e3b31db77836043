//! Jobs in the allocations of batch systems, whose tools are stand-ins that stay on this machine.

use lull_tests::{Job, TempDir, example, fake_rsh, lull, script, tempdir};

const WHERE: [&str; 3] = ["sh", "-c", "echo $PMI_RANK$FAKE_HOST$TOOL"];

/// A folder that is first on `PATH`. Its `ssh` keeps every job here.
struct Site(TempDir);

impl Site {
    fn new(nodes: &str) -> Self {
        let site = Self(tempdir().unwrap());
        std::fs::write(site.0.path().join("nodes"), nodes).unwrap();
        site.tool("ssh", r#"exec "$FAKE_RSH" "$@""#)
    }

    fn tool(self, name: &str, body: &str) -> Self {
        script(self.0.path(), name, body);
        self
    }

    /// `variables` are joined by semicolons.
    fn run(&self, variables: &str) -> Job {
        let path = format!("{}:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        let job = Job::command(lull()).flag("run").current_dir(&self.0).env("PATH", path);
        let variables = variables.split(';').map(|it| it.split_once('=').unwrap());
        variables.fold(job.env("FAKE_RSH", fake_rsh()), |job, (name, value)| job.env(name, value))
    }

    fn places(&self, variables: &str, flags: &[&str]) -> String {
        self.run(variables).flags(flags).args(WHERE).run().success().sorted_lines().join(" ")
    }
}

#[test]
fn a_node_file_gives_the_hosts_in_its_order() {
    let site = Site::new("a\na\nb\na\n");
    for name in ["HYDRA_HOST_FILE", "PBS_NODEFILE", "LSB_DJOB_HOSTFILE", "COBALT_NODEFILE", "LOADL_HOSTFILE"]
    {
        assert_eq!(site.places(&format!("{name}=nodes"), &[]), "0a 1a 2b 3a", "{name}");
        site.run(&format!("{name}=absent")).args(WHERE).run().failure(2, &[name, "absent"]);
    }
    assert_eq!(site.places("PBS_NODEFILE=nodes", &["--ppn", "1"]), "0a 1b");
    assert_eq!(site.places("PBS_NODEFILE=nodes", &["--hosts", "c"]), "0c");
    assert_eq!(site.places("HYDRA_HOST_FILE=nodes;LSB_HOSTS=c", &["-n", "1"]), "0a");
    let site = site.tool("oarsh", r#"exec "$FAKE_RSH" "$1" env TOOL=/oar "$2" "$3""#);
    assert_eq!(site.places("OAR_NODEFILE=nodes", &["-n", "1"]), "0a/oar");
}

#[test]
fn blaunch_and_qrsh_start_the_agents_and_their_variables_stay() {
    let start = r#"host=$1; shift; exec "$FAKE_RSH" $host env TOOL=/${0##*/} TMPDIR=/tmp/of-$host "$@""#;
    let site = Site::new("a 1 all.q@a UNDEFINED\nb 2 all.q@b UNDEFINED\n").tool("blaunch", start);
    let site = site.tool("qrsh", &format!("[ $1 = -inherit ] || exit; shift; {start}"));
    for (variables, tool) in
        [("LSB_MCPU_HOSTS=a 1 b 2", "blaunch"), ("LSB_HOSTS=a b b", "blaunch"), ("PE_HOSTFILE=nodes", "qrsh")]
    {
        assert_eq!(site.places(variables, &["--fanout=1"]), format!("0a/{tool} 1b/{tool} 2b/{tool}"));
        assert_eq!(site.places(variables, &["--hosts", "a,c"]), "0a 1c");
        let job = site.run(variables).env("TMPDIR", "/tmp").args(["printenv", "TMPDIR"]);
        assert_eq!(job.run().success().sorted_lines(), ["/tmp/of-a", "/tmp/of-b", "/tmp/of-b"]);
    }
}

#[test]
fn agents_call_back_when_pbs_starts_them_without_input_or_output() {
    // Like the real ones, these use no shell, and the task gets the job's cookie.
    let start = r#"exec env -i PATH="$PATH" PBS_JOBCOOKIE="${THEIRS:-$PBS_JOBCOOKIE}" FAKE_HOST=$host TOOL=/${0##*/} \
        "$@" </dev/null >/dev/null"#;
    let variables = "PBS_NODEFILE=nodes;PBS_JOBCOOKIE=0123456789ABCDEF";
    let site = Site::new("a\na\nlocalhost\nb\n");
    let site = site.tool("pbsdsh", &format!("host=$(sed -n $(($2 + 1))p nodes); shift 2; {start}"));
    assert_eq!(site.places(variables, &[]), "0a/pbsdsh 1a/pbsdsh 2 3b/pbsdsh");
    let site = site.tool("pbs_tmrsh", &format!("host=$1; shift; {start}"));
    assert_eq!(site.places(variables, &[]), "0a/pbs_tmrsh 1a/pbs_tmrsh 2 3b/pbs_tmrsh");
    let input = "0123456789".repeat(100_000);
    assert!(site.run(variables).arg("cat").stdin(input.clone()).run().success().stdout == input);
    let stranger = site.run(variables).env("THEIRS", "another").args(WHERE);
    stranger.run().failure(125, &["cannot start an agent", "PBS_JOBCOOKIE"]);
}

/// Its options end up in `OPTIONS`, and it sets a step's variables.
const SRUN: &str = r#"[ -z "$SLURM_GPUS$SLURM_GPUS_PER_TASK$SLURM_CPUS_PER_TASK$SLURM_EXACT" ] || exit
    while case $1 in --nodelist=*) export FAKE_HOST="${1#*=}";; --*) OPTIONS="$OPTIONS $1";; *) false;; esac; do shift; done
    SLURM_NTASKS=1 OPTIONS=${OPTIONS#*--chdir=/ } exec "$@""#;

#[test]
fn a_slurm_allocation_gives_the_hosts_and_the_remote_shell() {
    let site = Site::new("").tool("srun", SRUN);
    let job =
        "SLURM_JOB_ID=7;SLURM_JOB_NODELIST=n[09-10],x;SLURM_GPUS=6;SLURM_GPUS_PER_TASK=a100:1;SLURM_NTASKS=4";
    assert_eq!(site.places(&format!("{job};SLURM_TASKS_PER_NODE=1(x2),2"), &[]), "0n09 1n10 2x 3x");
    let job = format!("{job};SLURM_JOB_CPUS_PER_NODE=4(x2),8;SLURM_CPUS_PER_TASK=4");
    assert_eq!(site.places(&job, &[]), "0n09 1n10 2x 3x");
    let last = |variables: &str| {
        let job = site.run(variables).args([
            "sh",
            "-c",
            "echo $PMI_RANK $SLURM_NTASKS $SLURM_CPUS_PER_TASK $OPTIONS",
        ]);
        job.run().success().sorted_lines().last().unwrap().to_string()
    };
    assert_eq!(last(&job), "3 4 4 --overlap --whole");
    assert_eq!(
        last(&format!("{job};SLURM_EXACT=1")),
        "3 4 4 --exact --cpus-per-task=8 --gpus-per-task=a100:2"
    );
    let mixed = "SLURM_JOB_ID=7;SLURM_JOB_NODELIST_HET_GROUP_0=a;SLURM_TASKS_PER_NODE_HET_GROUP_0=2;\
                 SLURM_JOB_NODELIST_HET_GROUP_1=b;SLURM_TASKS_PER_NODE_HET_GROUP_1=1";
    assert_eq!(site.places(mixed, &[]), "0a 1a 2b");
    assert_eq!(last(mixed), "2 1 --het-group=1 --overlap --whole");
}

#[test]
fn one_node_of_slurm_needs_no_srun() {
    let site = Site::new("").tool("srun", "exit 127");
    let job = "SLURM_JOB_ID=7;SLURM_JOB_NODELIST=n[1-2];SLURMD_NODENAME=n1;SLURM_TASKS_PER_NODE=2(x2)";
    assert_eq!(site.places(job, &["-n", "2"]), "0 1");
    site.run(job).args(WHERE).run().failure(125, &["srun"]);
}

#[test]
fn a_program_in_an_interactive_shell_of_slurm_is_a_world_of_one() {
    let hello = || Job::command(example("hello")).env("SLURM_STEP_NUM_TASKS", "4");
    for (name, value) in [("SLURM_PTY_PORT", "4000"), ("SLURM_STEP_ID", "4294967290")] {
        assert!(hello().env(name, value).run().success().stdout.contains("rank 0 of 1"));
    }
    hello().env("SLURM_PTY_PORT", "4000").env("SLURM_PROCID", "1").run().failure(1, &["--mpi=pmi2"]);
}
