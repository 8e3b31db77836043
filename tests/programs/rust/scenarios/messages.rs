//! Point-to-point calls, between ranks 0 and 1 unless all take part.

use std::time::Duration;

use lull_mpi::{Any, Error, ErrorKind, Result, World};

pub const ALL: &[super::Scenario] = &[
    ("ring", ring),
    ("order", order),
    ("synchronous", synchronous),
    ("mistakes", mistakes),
    ("scopes", scopes),
    ("reverse", reverse),
];

fn ring(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (right, left) = ((rank + 1) % size, (rank + size - 1) % size);
    for length in [0, 1, 4, 5, 128, 129, 8192, 8193, 1 << 20] {
        let of = |rank: usize| (0..length).map(|index| rank << 32 | index).collect::<Vec<_>>();
        let mut received = vec![usize::MAX; length + 1];
        let status = world.send_receive((&of(rank), right, 3), (&mut received, Any, 3))?;
        assert_eq!(
            (status.source(), status.count::<usize>(), received.pop()),
            (left, length, Some(usize::MAX))
        );
        assert!(received == of(left));
    }
    Ok(())
}

/// Large and small messages keep their order, whichever wildcards take them.
fn order(world: &World) -> Result<()> {
    let messages: Vec<_> =
        (0..60_u32).map(|number| vec![number; if number % 3 == 0 { 50_000 } else { 1 }]).collect();
    if world.rank() == 0 {
        return world.scope(|scope| {
            messages
                .iter()
                .try_for_each(|message| scope.send(message, 1, message[0] as i32 % 2).map(drop))?;
            world.send(&0_u8, 1, 9)
        });
    }
    world.receive::<u8>(0, 9)?;
    assert_eq!(world.probe(Any, 1)?.count::<u32>(), 1);
    assert_eq!(world.receive::<Vec<u32>>(Any, 1)?.0, messages[1]);
    for expected in messages.iter().filter(|message| message[0] != 1) {
        let (message, status) = match expected[0] % 4 {
            0 => world.receive::<Vec<u32>>(Any, Any)?,
            1 => world.receive(0, Any)?,
            2 => world.receive(Any, 0)?,
            _ => world.receive(0, 1)?,
        };
        assert!(&message == expected && status.tag() == expected[0] as i32 % 2);
    }
    assert_eq!(world.try_probe(Any, Any)?, None);
    Ok(())
}

fn synchronous(world: &World) -> Result<()> {
    if world.rank() == 1 {
        world.receive::<u8>(0, 1)?;
        assert_eq!(world.receive::<[f32; 2]>(0, 0)?.0, [1.0, 2.0]);
        return Ok(());
    }
    world.scope(|scope| {
        let send = scope.send_synchronous(&[1.0_f32, 2.0], 1, 0)?;
        std::thread::sleep(Duration::from_millis(50));
        assert!(!send.is_done());
        world.send(&0_u8, 1, 1)?;
        send.wait()
    })
}

fn mistakes(world: &World) -> Result<()> {
    #[track_caller]
    fn refused<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
        let error = result.err().expect("an error");
        assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error}");
    }
    let here = format!("rank {} on {}", world.rank(), world.host_name());
    refused(world.send(&1_u8, 2, 0), ErrorKind::Rank, &["send failed", &here, "rank 2", "0 to 1"]);
    refused(world.send(&1_u8, 0, -1), ErrorKind::Tag, &["tag -1"]);
    refused(world.broadcast(1_u8, 2), ErrorKind::Root, &["broadcast", "root 2"]);
    refused(world.all_to_all(&[1_u8; 3]), ErrorKind::Count, &["3 values for 2 ranks"]);
    refused(world.all_gather_into(&1_u8, &mut [0; 3]), ErrorKind::Count, &["equal parts"]);
    refused(
        world.all_reduce_into(&[1_u8; 2], &mut [0; 3], lull_mpi::op::Sum),
        ErrorKind::Count,
        &["2 elements"],
    );
    if !lull_mpi::__private::IS_GUEST {
        refused(lull_mpi::init(), ErrorKind::Other, &["only once"]);
    }
    if world.rank() == 0 {
        return [100, 1 << 20, 3, 4, 8].iter().try_for_each(|&size| world.send(&vec![7_u8; size], 1, 0));
    }
    refused(world.receive_into(&mut [0_u8; 10], 0, 0), ErrorKind::Truncate, &["100 bytes", "room for 10"]);
    refused(world.receive::<[u8; 8]>(0, 0), ErrorKind::Truncate, &["receive failed"]);
    refused(world.receive::<Vec<u16>>(0, 0), ErrorKind::Type, &["holds u8, not u16"]);
    refused(world.receive::<[u8; 8]>(0, 0), ErrorKind::Type, &["4 bytes"]);
    assert_eq!(world.receive::<[u8; 8]>(0, 0)?.0, [7; 8]);
    Ok(())
}

/// However a scope ends, its buffers are free afterwards and what it sent arrives.
fn scopes(world: &World) -> Result<()> {
    const LARGE: usize = 1 << 20;
    if world.rank() == 1 {
        for tag in 0..3 {
            if tag > 0 {
                world.barrier()?;
            }
            assert!(world.receive::<Vec<u8>>(0, tag)?.0 == [tag as u8; LARGE]);
        }
        return world.send(&5_u32, 0, 0);
    }
    for tag in 0..3 {
        let (mut large, mut never) = (vec![tag as u8; LARGE], 0_u32);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            world.scope(|scope| {
                #[expect(clippy::forget_non_drop, reason = "forgetting must stay harmless")]
                std::mem::forget(scope.send(&large, 1, tag)?);
                let receive = scope.receive_into(&mut never, 1, 0)?;
                match tag {
                    0 => receive.cancel().map(|(_, status)| assert_eq!(status, None)),
                    1 => Err(Error::from(std::io::Error::other("on purpose"))),
                    _ => std::panic::resume_unwind(Box::new(())),
                }
            })
        }));
        assert_eq!(outcome.ok().map(|result| result.is_ok()), [Some(true), Some(false), None][tag as usize]);
        large.fill(0xff);
        if tag > 0 {
            world.barrier()?;
        }
    }
    assert_eq!(world.receive::<u32>(1, 0)?.0, 5);
    Ok(())
}

/// More blocking sends than the sender has credit for, of which the last is needed first.
fn reverse(world: &World) -> Result<()> {
    const MESSAGES: i32 = 300_000;
    if world.rank() == 0 {
        return (0..MESSAGES).try_for_each(|tag| world.send(&tag, 1, tag));
    }
    (0..MESSAGES)
        .rev()
        .try_for_each(|tag| world.receive::<i32>(0, tag).map(|(number, _)| assert_eq!(number, tag)))
}
