//! The stored formats, against files in `saved/` that earlier builds wrote. Never write those again.

use lull_benches::results::Results;

const BENCH: &str = include_str!("saved/bench.json");
const COMPARE: &str = include_str!("saved/compare.json");

#[test]
fn saved_results_open_whole_and_are_written_unchanged() {
    for (json, csv) in
        [(BENCH, include_str!("saved/bench.csv")), (COMPARE, include_str!("saved/compare.csv"))]
    {
        for text in [json.into(), format!("\u{feff}{}", json.replace('\n', "\r\n"))] {
            let results = Results::from_json(&text).unwrap();
            assert_eq!(results.to_json(), json);
            assert_eq!(results.to_csv(), csv);
        }
    }
}

#[test]
fn so_are_the_fields_that_were_added() {
    for (json, words) in [
        (
            include_str!("saved/arrivals.json"),
            ["Delay of bursty arrivals at 1 ms", "progress in calls", "BUSY"],
        ),
        (include_str!("saved/variants.json"), ["<td>A=&lt;1&gt;</td>", "not measured", "wake-ups"]),
    ] {
        let results = Results::from_json(json).unwrap();
        assert_eq!(results.to_json(), json);
        let page = results.to_html();
        assert!(words.iter().all(|it| page.contains(it)) && !page.contains("NaN"), "{page}");
        assert_eq!(page.matches("<svg ").count(), page.matches("<figcaption>").count());
    }
}

#[test]
fn their_pages_show_every_variant_and_failure() {
    let shown = [
        (BENCH, ["Wake-up delay (µs) against CPU, TCP", "after 500 µs idle", "<td>spin=20/tcp</td>"]),
        (COMPARE, ["poll: 2 runs FAILED", "\nfailed\n", "<td>own MPI</td>"]),
    ];
    for (json, words) in shown {
        let page = Results::from_json(json).unwrap().to_html();
        assert!(words.iter().all(|it| page.contains(it)) && !page.contains("NaN"), "{page}");
        assert_eq!(page.matches("<svg ").count(), page.matches("</svg>").count());
    }
}

#[test]
fn what_would_be_lost_is_refused() {
    for (from, to, cause) in [
        ("\"version\": 1", "\"version\": 2", "not 2"),
        ("lull-bench", "other", "format `other`"),
        ("wake_cpu", "joules", "measure `joules`"),
        ("\"variant\": \"block\"", "\"variant\": \"nap\"", "variant `nap`"),
    ] {
        let error = Results::from_json(&BENCH.replace(from, to)).err().expect(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}
