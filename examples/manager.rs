//! A manager hands tasks to workers as they become free, beside a timer of tokio's, and checks every answer:
//! `cargo run -p lull-examples --example manager`.

use std::collections::BTreeMap;
use std::time::Duration;

use lull_mpi::{Any, Immediate, Result, Serde};
use serde::{Deserialize, Serialize};

const TASKS: usize = 40;
const MANAGER: usize = 0;
const ORDERS: i32 = 0;
const ANSWERS: i32 = 1;

#[derive(Serialize, Deserialize)]
enum Task {
    Factorize(u64),
    CountWords(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Answer {
    Factors(Vec<u64>),
    Counts(BTreeMap<String, usize>),
}

/// A task with its number, or the word to stop.
type Order = Serde<Option<(usize, Task)>>;

/// A task, and the answer that it was built from.
fn task(number: usize) -> (Task, Answer) {
    if number.is_multiple_of(2) {
        let factors = [vec![2; number / 2], vec![1_000_003, 1_000_033]].concat();
        (Task::Factorize(factors.iter().product()), Answer::Factors(factors))
    } else {
        let counts = BTreeMap::from([("calm".into(), number), ("storm".into(), number)]);
        (Task::CountWords("calm storm ".repeat(number)), Answer::Counts(counts))
    }
}

fn solve(task: Task) -> Answer {
    match task {
        Task::Factorize(mut number) => {
            let (mut factors, mut divisor) = (Vec::new(), 2);
            while number > 1 {
                if number.is_multiple_of(divisor) {
                    factors.push(divisor);
                    number /= divisor;
                } else {
                    divisor += 1;
                }
            }
            Answer::Factors(factors)
        }
        Task::CountWords(text) => {
            let mut counts = BTreeMap::new();
            text.split_whitespace().for_each(|word| *counts.entry(word.into()).or_default() += 1);
            Answer::Counts(counts)
        }
    }
}

async fn manage(world: &Immediate) -> Result<()> {
    let (tasks, answers): (Vec<_>, Vec<_>) = (0..TASKS).map(task).unzip();
    let mut tasks = tasks.into_iter().enumerate();
    let mut expected: BTreeMap<_, _> = answers.into_iter().enumerate().collect();
    for worker in 0..world.size() {
        world.send::<Order>(Serde(tasks.next()), worker, ORDERS).await?;
    }
    let mut clock = tokio::time::interval(Duration::from_millis(50));
    while !expected.is_empty() {
        // When the clock wins, the receive is dropped, and its message waits for the next one.
        tokio::select! {
            message = world.receive::<Serde<(usize, Answer)>>(Any, ANSWERS) => {
                let (Serde((number, answer)), status) = message?;
                assert_eq!(Some(answer), expected.remove(&number), "task {number}");
                world.send::<Order>(Serde(tasks.next()), status.source(), ORDERS).await?;
            }
            _ = clock.tick() => println!("manager: {} of {TASKS} tasks are done", TASKS - expected.len()),
        }
    }
    println!("manager: verified: {TASKS} answers from {} workers", world.size());
    Ok(())
}

async fn work(world: &Immediate) -> Result<()> {
    while let (Serde(Some((number, task))), _) = world.receive::<Order>(MANAGER, ORDERS).await? {
        let answer = tokio::task::spawn_blocking(|| solve(task)).await.expect("solving does not panic");
        world.send(Serde((number, answer)), MANAGER, ANSWERS).await?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let world = lull_mpi::launch(4)?.immediate();
    if world.rank() == MANAGER {
        // Managing is little work, so this rank is a worker too.
        tokio::try_join!(manage(&world), work(&world)).map(drop)
    } else {
        work(&world).await
    }
}
