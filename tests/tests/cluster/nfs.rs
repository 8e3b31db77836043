//! What a launch costs an NFS server, counted in `tests/nfs-lab`.

use std::time::Duration;

use lull_tests::{Job, example, lull, root, tempdir};

/// Launches from the mount, with lull itself and the program on it, and prints the RPCs of 4 and then 8 clients.
const LAUNCHES: &str = r#"
cp lull hello /export
cd /mnt/nfs
for clients in 4 8; do
    nfs-counts -z
    ./lull run --rsh on-client --hosts "$(seq -s, -f client%g $clients)" --launch-timeout 0 --link-timeout 0 \
        --stage ./hello | grep -c "^Hello from rank . of $clients"
    nfs-counts total
done"#;

#[test]
#[ignore = "boots a guest"]
fn a_staged_launch_costs_few_rpcs() {
    let folder = tempdir().unwrap();
    for (name, path) in [("lull", lull()), ("hello", example("hello"))] {
        Job::command("strip").arg(path).arg("-o").arg(folder.path().join(name)).run().success();
    }
    let lab = Job::command(root().join("tests/nfs-lab"))
        .env("NFS_LAB_CPUS", "1")
        .current_dir(&folder)
        .deadline(Duration::from_secs(900));
    let lab = lab.flags(["--clients", "8", "--opts", "noac", "--timeout", "600"]);
    let outcome = lab.args(["--", "sh", "-ec", LAUNCHES]).run().success();
    println!("{}", outcome.stdout);
    let lines: Vec<_> = outcome.stdout.lines().collect();
    let rpcs =
        |line: &str| line.split(' ').find_map(|word| word.strip_prefix("ALL=")?.parse::<u32>().ok()).unwrap();
    assert!(
        matches!(lines[..], ["4", four, "8", eight] if rpcs(four) <= 100 && rpcs(eight) <= 150),
        "{outcome}"
    );
}
