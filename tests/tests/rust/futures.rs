//! Futures beside tokio's timers, sockets and tasks.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use lull_mpi::op::Sum;
use lull_mpi::{Any, ErrorKind, Result, StridedVec, World};
use nix::sys::resource::{UsageWho, getrusage};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use crate::{LARGE, executor, refused};

#[lull_mpi::test(ranks = 2)]
fn receives_that_lose_a_select_lose_no_message(world: &World) -> Result<()> {
    let message = |number: usize| vec![number as u32; [1, 5_000, LARGE / 4][number % 3]];
    if world.rank() == 0 {
        return (0..150).try_for_each(|number| world.send(&message(number), 1, 0));
    }
    let (world, mut number, mut turns) = (world.immediate(), 0, 0_usize);
    executor().block_on(async {
        while number < 150 {
            turns += 1;
            let rival = async {
                match turns % 3 {
                    0 => {}
                    1 => tokio::task::yield_now().await,
                    _ => sleep(Duration::from_millis(1)).await,
                }
            };
            tokio::select! {
                biased;
                () = rival => {}
                received = world.receive::<Vec<u32>>(Any, 0) => {
                    assert!(received?.0 == message(number), "message {number}");
                    number += 1;
                }
            }
        }
        Ok(())
    })
}

#[lull_mpi::test(ranks = [1, 3])]
fn spawned_tasks_mix_messages_collectives_and_sockets(world: &World) -> Result<()> {
    let (rank, size, world) = (world.rank(), world.size(), world.shared().immediate());
    executor().block_on(async {
        let (mut near, mut far) = tokio::net::UnixStream::pair()?;
        let (relay, counter) = (world.clone(), world.clone());
        let relay = tokio::spawn(async move {
            let text = format!("{}", far.read_u8().await?);
            relay.send(text, (rank + 1) % size, 0).await.map(drop)
        });
        let counter = tokio::spawn(async move { counter.all_reduce(vec![1_u8; LARGE], Sum).await });
        let mut receive = world.receive::<String>(Any, 0);
        if size == 1 {
            assert!(timeout(Duration::from_millis(5), &mut receive).await.is_err());
        }
        near.write_u8(rank as u8).await?;
        assert_eq!(receive.await?.0, ((rank + size - 1) % size).to_string());
        assert!(counter.await.unwrap()? == [size as u8; LARGE]);
        relay.await.unwrap()
    })
}

/// Only lull's thread can be what moves the data, since the sender waits for a file.
#[lull_mpi::test(ranks = 2)]
fn dropped_sends_advance_while_the_executor_does_other_things(world: &World) -> Result<()> {
    let folder = lull_tests::tempdir()?;
    let sign =
        std::path::PathBuf::from(world.broadcast(folder.path().join("sign").display().to_string(), 0)?);
    if world.rank() == 1 {
        for _ in 0..2000 {
            world.receive::<u8>(0, 0)?;
        }
        assert!(world.receive::<Vec<u8>>(0, 0)?.0 == [1; LARGE]);
        return Ok(std::fs::write(sign, "")?);
    }
    let world = world.immediate();
    executor().block_on(async {
        let mut never = world.receive::<u8>(1, 0);
        assert!(timeout(Duration::from_millis(20), &mut never).await.is_err());
        (0..2000).for_each(|_| drop(world.send(0_u8, 1, 0)));
        drop((world.send(vec![1_u8; LARGE], 1, 0), never));
        while !sign.exists() {
            sleep(Duration::from_millis(5)).await;
        }
    });
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn a_future_that_waits_sleeps(world: &World) -> Result<()> {
    world.barrier()?;
    if world.rank() == 0 {
        std::thread::sleep(Duration::from_millis(600));
        return world.send(&1, 1, 0);
    }
    let usage =
        || getrusage(UsageWho::RUSAGE_SELF).map(|it| (it.user_time() + it.system_time(), it)).unwrap();
    let (executor, (cpu, before)) = (executor(), usage());
    executor.block_on(world.immediate().receive::<i32>(0, 0))?;
    let (cpu, after) = (usage().0 - cpu, usage().1);
    let switches = after.voluntary_context_switches() - before.voluntary_context_switches();
    assert!(
        cpu.tv_sec() == 0 && cpu.tv_usec() < 60_000 && switches < 30,
        "{cpu} of CPU and {switches} wake-ups"
    );
    Ok(())
}

/// Each receive is dropped after one poll. Were the message copied from each to the next, this would take hours.
#[lull_mpi::test(ranks = 2)]
fn a_receive_that_loses_again_and_again_completes(world: &World) -> Result<()> {
    const BYTES: usize = 64 << 20;
    if world.rank() == 0 {
        return world.send(&vec![7_u8; BYTES], 1, 0);
    }
    world.probe(0, 0)?;
    let world = world.immediate();
    (0..20_000).for_each(|_| drop(world.receive::<Vec<u8>>(0, 0)));
    let (message, _) = loop {
        if let Poll::Ready(result) =
            pin!(world.receive::<Vec<u8>>(0, 0)).poll(&mut Context::from_waker(Waker::noop()))
        {
            break result?;
        }
    };
    assert!(message == vec![7; BYTES]);
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn a_message_passes_whole_through_dropped_receives_of_any_kind(world: &World) -> Result<()> {
    for length in [3, LARGE] {
        let message = Vec::from_iter(0..length as u32);
        if world.rank() == 0 {
            (0..2).try_for_each(|_| world.send(&message, 1, 0))?;
            continue;
        }
        let later = world.immediate();
        world.probe(0, 0)?;
        drop(later.receive::<Vec<u32>>(0, 0));
        drop(later.receive_into(vec![0_u32; 2], 0, 0));
        drop(later.receive::<[u32; 3]>(0, 0));
        drop(later.receive::<[u32; 3]>(0, 0));
        drop(later.receive_into(StridedVec::new(vec![0_u32; 2 * length + 10], 1, 2)?, 0, 0));
        drop(later.receive::<Vec<u32>>(0, 0));
        let (into, status) = later.receive_into(vec![9_u32; length + 1], 0, 0).wait()?;
        assert!(into[..length] == message && into[length] == 9 && status.count::<u32>() == length);
        refused(later.receive_into([0_u32; 2], 0, 0).wait(), ErrorKind::Truncate, &["room for 8"]);
    }
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn a_task_whose_messages_flow_leaves_room_for_timers(world: &World) -> Result<()> {
    let (other, world) = (1 - world.rank(), world.immediate());
    executor().block_on(async {
        if other == 0 {
            while world.receive::<bool>(0, 0).await?.0 {
                world.send(true, 0, 0).await?;
            }
            return Ok(());
        }
        let has_rung = std::cell::Cell::new(false);
        let timer = async {
            sleep(Duration::from_millis(20)).await;
            has_rung.set(true);
            Ok(())
        };
        let traffic = async {
            while world.send(!has_rung.get(), 1, 0).await? {
                world.receive::<bool>(1, 0).await?;
            }
            Ok(())
        };
        tokio::try_join!(timer, traffic).map(drop)
    })
}
