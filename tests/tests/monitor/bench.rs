//! `lull compare` and `lull bench`.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use lull_tests::{Job, Outcome, example, lull, program, script, tempdir};
use serde_json::Value;

use super::command;

fn compare(flags: &str) -> Job {
    command("compare").flags(flags.split(' '))
}

fn json(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error}\n{outcome}"))
}

fn figures<'a>(results: &'a Value, measure: &'a str) -> impl Iterator<Item = &'a Value> {
    results["figures"].as_array().unwrap().iter().filter(move |figure| figure["measure"] == measure)
}

fn median(results: &Value, measure: &str, variant: &str) -> Option<f64> {
    figures(results, measure).find(|figure| figure["variant"] == variant)?["median"].as_f64()
}

fn names(results: &Value) -> Vec<&str> {
    results["variants"].as_array().unwrap().iter().flat_map(|it| it["name"].as_str()).collect()
}

/// Lays a sysfs whose one energy counter is at 999 J of 1,000, and gives its file.
fn energy_counter(sysfs: &Path) -> std::path::PathBuf {
    let zone = sysfs.join("class/powercap/intel-rapl:0");
    fs::create_dir_all(&zone).unwrap();
    for (file, text) in
        [("name", "package-0"), ("energy_uj", "999000000"), ("max_energy_range_uj", "1000000000")]
    {
        fs::write(zone.join(file), format!("{text}\n")).unwrap();
    }
    zone.join("energy_uj")
}

/// Runs a job while so many threads repeat `work`.
fn beside(threads: usize, work: impl Fn() + Sync, job: Job) -> Outcome {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(&is_over);
        (0..threads).for_each(|_| {
            _ = scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    work()
                }
            })
        });
        job.run()
    })
}

#[test]
fn every_mode_runs_in_turns_with_the_same_input() {
    let folder = tempdir().unwrap();
    let job = compare("-n 1 -r 2 --").args(["sh", "-c", "echo $LULL_WAIT $(wc -c) >>log; echo same"]);
    let table = job.stdin(vec![b'x'; 300_000]).current_dir(&folder).run().success().stdout;
    let turns = "adaptive poll yield block predict poll yield block predict adaptive".split(' ');
    let expected: String = turns.map(|mode| format!("{mode} 300000\n")).collect();
    assert_eq!(fs::read_to_string(folder.path().join("log")).unwrap(), expected);
    for words in ["wall time", "CPU time", "context switches", "peak memory", "4 runs each", "the same lines"]
    {
        assert!(table.contains(words), "{words}\n{table}");
    }
}

#[test]
fn lists_combine_and_each_variant_changes_the_first() {
    let folder = tempdir().unwrap();
    let text = "echo $LULL_WAIT $LULL_PROGRESS $LULL_TRANSPORT $A $B >>log";
    let run = |flags: &str, variants: &[&str]| {
        let job = compare(flags).flags(variants.iter().flat_map(|it| ["--variant", it])).flag("--");
        let results = json(&job.args(["sh", "-c", text]).current_dir(&folder).run().success());
        let log = fs::read_to_string(folder.path().join("log")).unwrap();
        fs::remove_file(folder.path().join("log")).unwrap();
        (names(&results).join("|"), log.trim_end().replace('\n', "|"))
    };
    let (names, log) =
        run("-n 1 -r 1 --json --wait poll:5us+block --progress auto,calls --transport auto,tcp", &[]);
    assert_eq!(names.replace("poll:5us+block", "W"), "W|W/calls|W/tcp|W/tcp/calls");
    assert_eq!(log.replace("poll:5us+block ", ""), "auto auto|calls auto|auto tcp|calls tcp");

    let variants = [
        "A='x y'",
        "yield",
        "LULL_WAIT=poll",
        "--progress calls --genv B=b -n 2",
        "-- sh -c 'echo other >>log'",
    ];
    let (names, log) = run("-n 1 -r 1 --json --wait block -x A=a", &variants);
    assert_eq!(names, format!("block|{}", variants.join("|")));
    assert_eq!(log, "block a|block x y|yield a|poll a|block calls a b|block calls a b|other");
}

#[test]
fn a_bad_variant_is_refused_before_any_run() {
    let folder = tempdir().unwrap();
    for (words, status, cause) in [
        (" ", 2, "it is empty"),
        ("A='1", 2, "a quote is not closed"),
        ("LULL_SPIN=soon", 2, "LULL_SPIN"),
        ("--progress never", 2, "progress mode"),
        ("--wiat block", 2, "--wait"),
        ("--wait block mpiexec", 2, "a launcher in place of the flags"),
        ("--report", 2, "are for `lull run`"),
        ("./mpiexec.none", 127, "not found"),
    ] {
        let job = compare("-n 1 --variant").flags([words, "--"]).args(["touch", "ran"]);
        job.current_dir(&folder).run().failure(status, &["--variant", cause]);
    }
    assert!(!folder.path().join("ran").exists());
}

#[test]
fn another_launcher_gets_the_job_and_is_held_to_its_time() {
    let folder = tempdir().unwrap();
    script(folder.path(), "other", r#"echo "$A $B $*" >>log; cat"#);
    script(folder.path(), "stuck", "exec sleep 600");
    let job =
        compare("-n 2 -r 1 --json --genv A=a -x C=c --variant").flags(["B=b ./other -v", "--"]).arg("cat");
    let results = json(&job.stdin("input\n").current_dir(&folder).run().success());
    assert_eq!(fs::read_to_string(folder.path().join("log")).unwrap(), "a b -v -n 2 env C=c cat\n");
    assert!(results["findings"].to_string().contains("printed the same lines"), "{results}");
    let has = |measure| median(&results, measure, "B=b ./other -v").is_some();
    assert!(has("cpu_time") && !has("polls"), "{results}");
    let outcome = compare("-n 1 -r 1 --timeout 0.1 --variant ./stuck -- true").current_dir(&folder).run();
    assert!(outcome.failure(1, &[]).stdout.contains("./stuck: 1 run FAILED, the first with status 124"));
}

#[test]
fn the_counters_tell_the_ways_to_wait_apart() {
    let job = compare("-n 2 -r 1 --json --wait poll,yield,block,nap:100us").on_fake_hosts("a,b").flag("--");
    let results = json(&job.arg(&*super::SLOW).args(["napping", "0.1"]).run().success());
    let count = |measure, variant| median(&results, measure, variant).unwrap();
    for (measure, variant) in [
        ("polls", "poll"),
        ("yields", "yield"),
        ("naps", "nap:100us"),
        ("sleeps", "block"),
        ("wakeups", "block"),
    ] {
        assert!(count(measure, variant) > 0.0, "{measure}\n{results}");
    }
    assert_eq!([count("yields", "poll"), count("yields", "block")], [0.0; 2]);
}

#[test]
fn it_ends_with_the_setting_to_use() {
    // Only the output decides here, since speed may not.
    let job = compare("-n 1 -r 1 --wait poll,block --").args(["sh", "-c", "[ $LULL_WAIT = block ]"]);
    let table = job.run().failure(1, &[]).stdout;
    assert!(
        table.lines().last().unwrap().starts_with("Use `--wait block`: every other variant failed"),
        "{table}"
    );
    let table = compare("-n 1 -r 1 --wait poll,block -- true").run().success().stdout;
    assert!(
        table.ends_with("No setting is advised: it takes -r 4 to tell a saving from noise.\n"),
        "{table}"
    );
}

#[test]
fn energy_is_measured_where_there_is_a_counter() {
    let sysfs = tempdir().unwrap();
    let counter = energy_counter(sysfs.path());
    let job =
        compare("-n 1 -r 1 --wait block --json --sysfs .").flag("--").args(["sh", "-c", "echo 2500000 >$0"]);
    let results = json(&job.arg(&counter).current_dir(&sysfs).run().success());
    assert_eq!(median(&results, "energy", "block"), Some(3.5));

    let (next, began) = (sysfs.path().join("next"), std::time::Instant::now());
    fs::write(&counter, "0").unwrap();
    let advance = || {
        fs::write(&next, began.elapsed().as_micros().to_string())
            .and_then(|()| fs::rename(&next, &counter))
            .unwrap()
    };
    let bench = || {
        command("bench")
            .flags("-r 1 --time 1 --wait block --transport auto --only steady --json --sysfs .".split(' '))
            .current_dir(&sysfs)
    };
    let results = json(&bench().run().success());
    assert!(
        median(&results, "steady_power", "block").is_none()
            && results["findings"].to_string().contains("did not advance"),
        "{results}"
    );
    let results = json(&beside(1, advance, bench().flags(["--gaps", "5000"])).success());
    assert!(median(&results, "steady_power", "block") > Some(0.0), "{results}");
}

#[test]
fn a_busy_machine_is_warned_of() {
    let job =
        command("bench").flags("-r 1 --time 1 --wait block --transport auto --only rate --json".split(' '));
    let outcome = beside(2, std::hint::spin_loop, job).success();
    assert!(outcome.stderr.contains("the machine is busy"), "{outcome}");
    assert!(json(&outcome)["warnings"][0].as_str().unwrap().contains("BUSY"));
}

#[test]
fn cpu_is_counted_on_every_host() {
    let job = compare("-n 2 -r 1 --wait block --json")
        .on_fake_hosts("a,b")
        .flag("--")
        .arg(&*super::SLOW)
        .args(["burning", "0.2"]);
    let results = json(&job.run().success());
    let seconds = figures(&results, "cpu_time").next().unwrap()["median"].as_f64().unwrap();
    // Each of the two ranks burns 0.2 s, and is counted once.
    assert!((0.39..0.79).contains(&seconds), "{results}");
}

#[test]
fn a_failure_and_a_different_output_are_told() {
    let text = r#"echo time $$; case $LULL_WAIT in poll) exit 3;; block) echo sum 8;; *) echo sum 7;; esac"#;
    let outcome = compare("-n 1 -r 2 --").args(["sh", "-c", text]).run().failure(1, &[]);
    let told = [
        "poll: 2 runs FAILED, the first with status 3",
        "The output varies even between runs of adaptive",
        r#"block: the output DIFFERED from adaptive's in 2 of 2 runs: "sum 8" in place of "sum 7""#,
    ];
    assert!(
        told.iter().all(|it| outcome.stdout.contains(it)) && !outcome.stdout.contains("yield:"),
        "{outcome}"
    );
    compare("-n 1 -- /no/such/program").run().failure(127, &["not found"]);
    compare("-n 1 --wait pol -- true").run().failure(2, &["did you mean poll?"]);
}

#[test]
fn a_program_with_an_mpi_of_its_own_runs_on_that_too() {
    let folder = tempdir().unwrap();
    let build = r#"echo 'int MPI_Get_library_version(char *text, int *length) { *text = 88; return 0; }' >other.c
        cc -shared -fPIC -Wl,-soname,libmpi.so.12 other.c -o libmpi.so.12
        echo 'int MPI_Get_library_version(), putchar(int); char text[9999]; int length;
              int main() { MPI_Get_library_version(text, &length); putchar(*text); }' >user.c
        cc -std=c11 user.c libmpi.so.12 -Wl,-rpath,"$PWD" -o user"#;
    Job::command("sh").args(["-ec", build]).current_dir(&folder).run().success();
    let table = compare("-n 1 -r 1 --wait block -- ./user").current_dir(&folder).run().success().stdout;
    assert!(
        table.contains(r#"own MPI: the output DIFFERED from block's in 1 of 1 runs: "X" in place of "l""#),
        "{table}"
    );
    for program in [example("hello"), super::STUCK.clone()] {
        let table = compare("-n 1 -r 1 --wait block --").arg(program).arg("finalized").run().stdout;
        assert!(table.contains("block") && !table.contains("own MPI"), "{table}");
    }
}

#[test]
fn names_arguments_and_output_stay_text() {
    let folder = tempdir().unwrap();
    script(folder.path(), "+SUM", r#"echo "<i>$LULL_WAIT""#);
    let job = compare("-n 1 -r 1 --sysfs . --html page.html --csv rows.csv --").args([
        "+SUM",
        "<script>&",
        "a,\"b\"\nc",
    ]);
    job.current_dir(&folder).run().success();
    let [page, rows] =
        ["page.html", "rows.csv"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    assert!(page.contains("&lt;script&gt;&amp;") && page.contains("&lt;i&gt;poll"), "{page}");
    assert!(!page.contains("<script") && !page.contains("<i>") && page.contains("<svg"), "{page}");
    assert_eq!(rows.lines().count(), 1 + 5 * 10);
    for row in rows.lines().skip(1) {
        let unquoted: String = row.split('"').step_by(2).collect();
        assert!(row.starts_with("1,\"'+SUM ") && unquoted.split(',').count() == 17, "{row}");
    }
    compare("-n 1 --json ./+SUM true").current_dir(&folder).run().failure(2, &["that is a program"]);
    compare("-n 1 --csv no/such/folder -- true")
        .current_dir(&folder)
        .run()
        .failure(2, &["--csv no/such/folder"]);
}

#[test]
fn a_variants_words_stay_text() {
    let folder = tempdir().unwrap();
    let job = compare("-n 1 -r 1 --html page.html --csv rows.csv --variant").flags([
        "--genv 'A=<b>,\"\x1b'",
        "--",
        "true",
    ]);
    let table = job.current_dir(&folder).run().success().stdout;
    let [page, rows] =
        ["page.html", "rows.csv"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    assert!(page.contains("A=&lt;b&gt;") && !page.contains("<b>") && !table.contains('\x1b'), "{page}");
    assert!(rows.contains(r#","'--genv 'A=<b>,""\u{1b}'","#), "{rows}");
}

#[test]
fn the_bench_has_every_figure_for_every_variant() {
    let folder = tempdir().unwrap();
    let flags = "-r 1 --time 1 --wait block --spin 20 --sizes 8,4K,1M --idle 50,500 --gaps 200 --json --html page.html";
    let results = json(&command("bench").flags(flags.split(' ')).current_dir(&folder).run().success());
    assert!(results["format"] == "lull-bench" && results["version"] == 1);
    let names = names(&results);
    assert_eq!(names, ["block", "spin=20", "block/tcp", "spin=20/tcp"]);
    for (measures, cases) in [
        (&["message_rate", "barrier", "broadcast", "idle_cpu", "neighbour_loss", "crowded_allreduce"][..], 1),
        (
            &[
                "steady_p50",
                "steady_p99",
                "steady_cpu",
                "random_p50",
                "random_p99",
                "bursty_p50",
                "bursty_p99",
            ],
            1,
        ),
        (
            &[
                "wait_both_inside",
                "wait_for_sender",
                "wait_for_receiver",
                "sender_overlap",
                "receiver_overlap",
            ],
            1,
        ),
        (&["wake_delay", "wake_cpu", "allreduce", "startup"], 2),
        (&["latency", "bandwidth"], 3),
    ] {
        for measure in measures {
            let measured =
                figures(&results, measure).filter(|it| it["median"].as_f64().is_some_and(|it| it >= 0.0));
            assert_eq!(measured.count(), cases * names.len(), "{measure}");
        }
    }
    for figure in figures(&results, "bursty_p50") {
        let (bins, p50) = (figure["histogram"].as_array().unwrap(), figure["median"].as_f64());
        let count = |is_counted: &dyn Fn(&&Value) -> bool| {
            bins.iter().filter(is_counted).flat_map(|bin| bin["count"].as_u64()).sum::<u64>()
        };
        assert!(
            count(&|_| true) == 104
                && count(&|bin| bin["to_us"].as_f64() < p50) < 52
                && count(&|bin| bin["from_us"].as_f64() > p50.map(|it| it.max(0.01))) <= 52,
            "{figure}"
        );
    }
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert_eq!(page.matches("<svg ").count(), page.matches("<figcaption>").count());
    assert!(page.contains("Latency against CPU") && page.contains("after 500 µs idle"));
    assert!(["NaN", "src=", "href=", "url("].iter().all(|it| !page.contains(it)), "{page}");
}

#[test]
fn the_bench_takes_stages_and_progress_modes() {
    let flags =
        "-r 1 --time 1 --wait predict,yield:9us+block --progress auto,calls --transport auto --only overlap";
    let results = json(&command("bench").flags(flags.split(' ')).flag("--json").run().success());
    assert_eq!(names(&results), ["predict", "yield:9us+block", "predict/calls", "yield:9us+block/calls"]);
    command("bench").flags(["--progress", "auto,never"]).run().failure(2, &["--progress", "never"]);
    command("bench").flags(["--wait", "poll:soon"]).run().failure(2, &["--wait", "soon"]);
}

#[test]
fn a_strategy_from_outside_is_measured_beside_the_built_in_ones() {
    let flags =
        "-r 1 --time 1 --wait block --transport tcp --gaps 200 --only bursty,startup --json".split(' ');
    let results = json(&Job::command(example("strategy")).args(flags).run().success());
    assert_eq!(names(&results), ["block/tcp", "bursts/tcp"]);
    assert!(
        ["bursty_p99", "startup"].iter().all(|it| median(&results, it, "bursts/tcp").is_some()),
        "{results}"
    );
}

#[test]
fn that_strategy_is_in_force_in_its_own_runs_on_any_hosts() {
    let lab = |name| {
        let flags = "-r 1 --time 1 --wait block --transport auto --only steady".split(' ');
        Job::command(program("lab")).env("NAME", name).args(flags)
    };
    let path = format!("{}:{}", lull().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let afar =
        lab("<quit>").env("PATH", path).args(["--hosts", "a,b", "--", "--rsh"]).arg(lull_tests::fake_rsh());
    for job in [lab("<quit>"), afar] {
        let table = job.run().failure(1, &[]).stdout;
        assert!(table.contains("<quit>: 1 run FAILED, the first with status 7"), "{table}");
        assert_eq!(table.matches("FAILED").count(), 1, "{table}");
    }
    lab("poll").run().failure(2, &["is taken"]);
    lab("a,b").run().failure(2, &["is no name"]);
}

#[test]
fn the_bench_reaches_other_hosts() {
    let flags =
        "-r 1 --time 1 --wait block --transport auto --only rate,startup --hosts a,b -- --rsh".split(' ');
    let bench = |shell| command("bench").flags(flags.clone()).flag(shell).run();
    assert!(bench(lull_tests::fake_rsh()).success().stdout.contains("8 B messages"));
    bench("false".into()).failure(125, &["host"]);
}
