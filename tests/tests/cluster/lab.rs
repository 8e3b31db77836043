//! Running a test inside `tests/envs/netns-lab`.

use std::time::Duration;
use std::{env, fs, thread};

use lull_tests::{Job, Outcome, eventually, example, lull, root};

/// Flags that make `heat` quick.
pub const SMALL: [&str; 4] = ["--size", "64", "--steps", "200"];

/// Runs the calling test again on the head of a new lab with these options, where it runs `body`.
pub fn in_lab(options: &[&str], body: impl FnOnce()) {
    if env::var_os("NETNS_LAB_HOSTS").is_some() {
        return body();
    }
    // Cargo cannot fetch anything in the lab.
    let _built = (example("heat"), example("hello"));
    let lab = Job::command(root().join("tests/envs/netns-lab")).flags(options).env("LULL_UNDER_TEST", lull());
    let test = lab.arg("--").arg(env::current_exe().unwrap()).arg(thread::current().name().unwrap());
    let outcome = test.args(["--exact", "--ignored"]).deadline(Duration::from_secs(330)).run().success();
    assert!(outcome.stdout.contains("1 passed"), "{outcome}");
}

/// The lab's hosts, joined by commas.
pub fn hosts() -> String {
    env::var("NETNS_LAB_HOSTS").unwrap()
}

/// Spreads a job evenly over all hosts, through ssh.
pub fn everywhere(job: Job) -> Job {
    job.flags(["--hosts", &hosts()])
}

/// One of Slurm's commands.
pub fn slurm_tool(command: &str) -> Job {
    Job::command(command).env("SLURM_CONF", env::var_os("SLURM_CONF").unwrap())
}

/// The same, asking for two tasks on each of four hosts.
pub fn slurm(command: &str) -> Job {
    slurm_tool(command).flags(["-N4", "-n8"])
}

/// Runs shell text on the head, and gives what it prints.
#[track_caller]
pub fn shell(text: &str) -> String {
    Job::command("sh").args(["-ec", text]).run().success().stdout
}

#[track_caller]
pub fn verifies(heat: Job) {
    let outcome = heat.args(SMALL).run().success();
    assert!(outcome.stdout.contains("verified"), "{outcome}");
}

/// Asserts that `hello` ran with these ranks on node1, node2 and so on.
#[track_caller]
pub fn greeted_from(outcome: Outcome, ranks_of_each_host: &[&[usize]]) {
    let size = ranks_of_each_host.concat().len();
    let lines = ranks_of_each_host.iter().zip(1..).flat_map(|(ranks, host)| {
        ranks.iter().map(move |rank| format!("Hello from rank {rank} of {size} on node{host}"))
    });
    let mut expected: Vec<_> = lines.collect();
    expected.sort();
    assert_eq!(outcome.success().sorted_lines(), expected);
}

/// Asserts that soon no rank, agent or ssh client is left on any host.
#[track_caller]
pub fn nothing_is_left() {
    let survivors = || -> Vec<String> {
        let stats = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|it| fs::read_to_string(it.path().join("stat")));
        let is_of_job = |stat: &String| ["(lull", "(linger)", "(ssh)"].iter().any(|name| stat.contains(name));
        stats.filter(|stat| is_of_job(stat) && !stat.contains(") Z ")).collect()
    };
    assert!(eventually(Duration::from_secs(60), || survivors().is_empty()), "{:#?}", survivors());
}
