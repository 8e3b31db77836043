//! Standard input, output and error.

use std::process::Command;

use lull_tests::{Job, compile_mpi, fake_rsh, lull, tempdir};

use crate::{here_and_afar, in_shell, on_terminal};

#[test]
fn lines_stay_whole_and_in_order_and_carry_their_rank() {
    // awk writes in blocks that end in the middle of a line.
    let text =
        r#"awk -v r=$PMI_RANK 'BEGIN { for (i = 0; i < 20000; i++) printf "%d %d %070d\n", r, i, 0 }'"#;
    for job in here_and_afar(|| Job::shell(4, text).flag("--tag-output")) {
        let mut next = [0; 4];
        for line in job.run().success().stdout.lines() {
            let rank: usize = line[1..2].parse().unwrap();
            assert_eq!(line, format!("[{rank}] {rank} {} {:070}", next[rank], 0));
            next[rank] += 1;
        }
        assert_eq!(next, [20000; 4]);
    }
}

#[test]
fn the_two_streams_stay_apart_and_unfinished_lines_are_kept() {
    let outcome = Job::shell(2, "printf out; printf err >&2").run().success();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("out\nout", "err\nerr"));
}

#[test]
fn a_prompt_appears_while_its_rank_waits() {
    for job in here_and_afar(|| Job::shell(4, "[ $PMI_RANK = 0 ] && printf 'name? '; sleep 600")) {
        job.start().wait_until(|stdout, _| stdout == "name? ");
    }
}

#[test]
fn on_a_terminal_ranks_write_to_one_and_rank_0_reads_the_keyboard() {
    let text = r#""$LULL" run -n 2 -l sh -c 'read -r name; [ -t 1 ] && echo "hello $name."'"#;
    let outcome = on_terminal(text).stdin("you\n").run().success();
    assert!(["[0] hello you.", "[1] hello ."].iter().all(|line| outcome.stdout.contains(line)), "{outcome}");
}

#[test]
fn a_rank_that_opens_the_terminal_gets_an_error_and_is_not_stopped() {
    let outcome = on_terminal(r#""$LULL" run sh -c 'head -n 1 /dev/tty || echo refused'"#).run().success();
    assert!(outcome.stdout.contains("refused"), "{outcome}");
}

#[test]
fn any_input_reaches_rank_0_alone_and_any_output_survives() {
    let input: Vec<u8> = (0..20_000_003u64).map(|index| (index * index % 251) as u8).collect();
    for job in here_and_afar(|| Job::new(4, "cat")) {
        assert!(job.stdin(input.clone()).run().success().stdout_bytes == input);
    }
}

#[test]
fn unread_input_holds_nothing_up() {
    for job in here_and_afar(|| Job::new(4, "true")) {
        job.stdin(vec![0; 8 << 20]).run().success();
    }
}

#[test]
fn a_closed_or_full_output_ends_the_job() {
    let outcome = in_shell(r#"{ "$LULL" run -n 2 yes; echo "status $?" >&2; } | head -n 1"#).run().success();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("y\n", "status 141\n"));
    in_shell(r#""$LULL" run -n 2 echo lost >/dev/full"#).run().failure(125, &["No space left"]);
}

#[test]
fn a_slow_reader_loses_nothing_and_cuts_no_link() {
    let text = r#""$LULL" run --hosts a,b --rsh "$RSH" --link-timeout 3 seq 500000 | { sleep 4; wc -l; }"#;
    let outcome = in_shell(text).env("RSH", fake_rsh()).run().success();
    assert_eq!((outcome.stdout.trim(), &*outcome.stderr), ("1000000", ""));
}

#[test]
fn a_failed_job_keeps_what_every_rank_had_printed() {
    let folder = tempdir().unwrap();
    let printing = compile_mpi("printing", &folder);
    let mut lines = [["before"; 4], ["last"; 4], ["after 0", "after 1", "after 2", "after 3"]].concat();
    lines.sort_unstable();
    for (ending, status) in [("abort", 7), ("crash", 137)] {
        for job in here_and_afar(|| Job::new(4, &printing).arg(ending)) {
            assert_eq!(job.run().failure(status, &["rank 1"]).sorted_lines(), lines);
        }
    }
    assert_eq!(Job::new(1, &printing).arg("early").run().failure(137, &[]).stdout, "before\n");
    // Lines that are out while the job hangs are in its log, however it is ended.
    Job::new(4, &printing).arg("hang").start().wait_for_lines(lines.len());
}

#[test]
fn binary_output_of_a_c_program_is_exact() {
    let folder = tempdir().unwrap();
    let outcome = Job::new(1, compile_mpi("printing", &folder)).arg("binary").run().success();
    assert!(outcome.stdout_bytes.into_iter().eq((0..3_000_001u64).map(|index| (index * index % 251) as u8)));
}

#[test]
fn python_is_not_made_to_write_without_a_buffer() {
    let job = Job::command("env").args(["-u", "PYTHONUNBUFFERED"]).arg(lull());
    assert_eq!(job.args(["run", "sh", "-c", r#"echo "[$PYTHONUNBUFFERED]""#]).run().success().stdout, "[]\n");
}

/// One rank of `python3` with these flags, or none where that is not installed.
fn python(flags: &[&str], text: &str) -> Option<Job> {
    let is_usable = "import sys; sys.exit(sys.version_info < (3, 8))";
    if !Command::new("python3").args(["-c", is_usable]).status().is_ok_and(|status| status.success()) {
        eprintln!("skipped: it needs Python 3.8");
        return None;
    }
    Some(Job::new(1, "python3").env("PYTHONUNBUFFERED", "").args(flags).args(["-c", text]))
}

#[test]
fn a_killed_python_rank_keeps_its_lines() {
    let (print, die) = ("import ctypes, os; print('first')", "print('last'); os.kill(os.getpid(), 9)");
    let init = "ctypes.CDLL(None).MPI_Init(None, None)";
    // Without `site`, the first MPI call does it.
    for (flags, call) in [(&[][..], "pass"), (&["-I", "-X", "dev"], "pass"), (&["-S"], init)] {
        let Some(job) = python(flags, &format!("{print}; {call}; {die}")) else { return };
        assert_eq!(job.run().failure(137, &[]).stdout, "first\nlast\n", "{flags:?}");
    }
}

#[test]
fn a_python_rank_keeps_its_own_sitecustomize() {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("sitecustomize.py"), "print('loaded'); answer = 42").unwrap();
    let Some(job) = python(&[], "import sitecustomize; print(sitecustomize.answer)") else { return };
    let outcome = job.env("PYTHONPATH", folder.path()).run().success();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("loaded\n42\n", ""));
}

#[test]
fn signals_cut_no_write_of_a_python_rank_short() {
    let text =
        "import signal as s; s.signal(s.SIGALRM, lambda *_: None); s.setitimer(s.ITIMER_REAL, 1e-3, 1e-3)
print('x' * 20_000_000); s.setitimer(s.ITIMER_REAL, 0)";
    let Some(job) = python(&[], text) else { return };
    assert_eq!(job.run().success().stdout_bytes.len(), 20_000_001);
}
