//! The rows of the table.

/// One row: a case of `c/bench.c`, and how to run it.
#[derive(Clone, Copy)]
pub struct Case {
    /// What selects it on the command line.
    pub name: &'static str,
    pub title: &'static str,
    /// The benchmark's CASE and SIZE.
    pub program: &'static str,
    pub size: usize,
    pub ranks: usize,
    pub uses_tcp: bool,
    /// The figure is the time of the whole command in milliseconds, and not what it prints.
    pub times_launch: bool,
    /// Other MPIs would take minutes, or the case means nothing for them.
    pub is_for_lull_only: bool,
}

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

pub const fn case(name: &'static str, title: &'static str, program: &'static str, size: usize) -> Case {
    Case {
        name,
        title,
        program,
        size,
        ranks: 2,
        uses_tcp: false,
        times_launch: false,
        is_for_lull_only: false,
    }
}

const fn own(
    ranks: usize,
    name: &'static str,
    title: &'static str,
    program: &'static str,
    size: usize,
) -> Case {
    Case { ranks, is_for_lull_only: true, ..case(name, title, program, size) }
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    case("latency", "8 B one way, µs", "pingpong", 8),
    case("stream", "Stream of 8 B, 64 in flight, µs a message", "stream", 8),
    case("allreduce-8", "Allreduce of 8 B, µs", "allreduce", 8),
    case("send-4k", "4 KiB one way, µs", "pingpong", 4 * KIB),
    case("send-64k", "64 KiB one way, µs", "pingpong", 64 * KIB),
    case("send-4m", "4 MiB one way, µs", "pingpong", 4 * MIB),
    case("strided", "1 MiB of every second double one way, µs", "strided", MIB),
    case("allreduce-1m", "Allreduce of 1 MiB, µs", "allreduce", MIB),
    case("put-8", "Put of 8 B and flush, µs", "put", 8),
    case("get-8", "Get of 8 B and flush, µs", "get", 8),
    case("put-1m", "Put of 1 MiB and flush, µs", "put", MIB),
    case("get-1m", "Get of 1 MiB and flush, µs", "get", MIB),
    case("put-malloc", "Put of 8 B and flush, to `malloc`'s memory, µs", "put-malloc", 8),
    case("reverse-20k", "20,000 queued messages taken in reverse, ms", "reverse", 20_000),
    own(2, "reverse-200k", "200,000 of them, ms", "reverse", 200_000),
    Case { uses_tcp: true, ..case("tcp-8", "TCP, 8 B one way, µs", "pingpong", 8) },
    Case { uses_tcp: true, ..case("tcp-4m", "TCP, 4 MiB one way, µs", "pingpong", 4 * MIB) },
    Case { ranks: 8, ..case("crowded-allreduce", "8 ranks on 2 cores: allreduce of 8 B, µs", "allreduce", 8) },
    Case { ranks: 8, ..case("crowded-barrier", "8 ranks on 2 cores: barrier, µs", "barrier", 1) },
    Case { ranks: 8, ..case("crowded-halo", "8 ranks on 2 cores: compute, halo exchange, allreduce, µs", "halo", 4 * KIB) },
    Case { times_launch: true, ..case("launch-2", "Launch to exit, 2 ranks, ms", "nothing", 1) },
    Case { times_launch: true, ranks: 32, ..case("launch-32", "Launch to exit, 32 ranks, ms", "nothing", 1) },
    Case { ranks: 16, ..case("memory", "Memory a rank (PSS) after an alltoall of 16 ranks, MiB", "memory", KIB) },
    case("file-write", "Collective write of 64 MiB in interleaved 1 KiB blocks, ms", "write", KIB),
    case("file-write-8", "The same in blocks of 8 B, ms", "write", 8),
    case("file-read", "Collective read of 64 MiB in interleaved 1 KiB blocks, ms", "read", KIB),
    case("idle", "CPU of a waiting rank, %", "idle", 1),
    Case { uses_tcp: true, ..case("idle-tcp", "CPU of a rank waiting on TCP, %", "idle", 1) },
    case("slowdown", "Slowdown of a rank that computes on a waiting one's core, %", "slowdown", 1),
    own(2, "wake-500us", "Wake-up after 0.5 ms ÷ a bare futex's", "wake-up", 500),
    own(2, "wake-5ms", "Wake-up after 5 ms ÷ a bare futex's", "wake-up", 5000),
    own(2, "scale-probe-2", "A fruitless probe, 2 ranks, ns", "probe", KIB),
    own(16, "scale-probe-16", "A fruitless probe, 16 ranks, ns", "probe", KIB),
    own(64, "scale-probe-64", "A fruitless probe, 64 ranks, ns", "probe", KIB),
    own(256, "scale-probe-256", "A fruitless probe, 256 ranks, ns", "probe", KIB),
    own(2, "scale-halo-2", "Memory a rank after a halo exchange, 2 ranks, MiB", "halo-memory", KIB),
    own(16, "scale-halo-16", "Memory a rank after a halo exchange, 16 ranks, MiB", "halo-memory", KIB),
    own(64, "scale-halo-64", "Memory a rank after a halo exchange, 64 ranks, MiB", "halo-memory", KIB),
    own(256, "scale-halo-256", "Memory a rank after a halo exchange, 256 ranks, MiB", "halo-memory", KIB),
    own(2, "scale-alltoall-2", "Memory a rank after an alltoall, 2 ranks, MiB", "memory", KIB),
    own(16, "scale-alltoall-16", "Memory a rank after an alltoall, 16 ranks, MiB", "memory", KIB),
    own(64, "scale-alltoall-64", "Memory a rank after an alltoall, 64 ranks, MiB", "memory", KIB),
    own(256, "scale-alltoall-256", "Memory a rank after an alltoall, 256 ranks, MiB", "memory", KIB),
    Case { times_launch: true, ..own(32, "growth-ranks-32", "32 ranks, ms", "nothing", 1) },
    own(32, "growth-ranks-32-peak", "32 ranks, peak MiB a rank", "peak-nothing", 1),
    Case { times_launch: true, ..own(320, "growth-ranks-320", "320 ranks, ms", "nothing", 1) },
    own(320, "growth-ranks-320-peak", "320 ranks, peak MiB a rank", "peak-nothing", 1),
    own(2, "growth-requests-100k", "100,000 requests, ms", "reverse", 100_000),
    own(2, "growth-requests-100k-peak", "100,000 requests, peak MiB a rank", "peak-reverse", 100_000),
    own(2, "growth-requests-1m", "1,000,000 requests, ms", "reverse", 1_000_000),
    own(2, "growth-requests-1m-peak", "1,000,000 requests, peak MiB a rank", "peak-reverse", 1_000_000),
    own(2, "growth-communicators-10k", "10,000 communicators, ms", "communicators", 10_000),
    own(2, "growth-communicators-10k-peak", "10,000 communicators, peak MiB a rank", "peak-communicators", 10_000),
    own(2, "growth-communicators-100k", "100,000 communicators, ms", "communicators", 100_000),
    own(2, "growth-communicators-100k-peak", "100,000 communicators, peak MiB a rank", "peak-communicators", 100_000),
    own(2, "growth-extents-100k", "100,000 file extents, ms", "extents", 100_000),
    own(2, "growth-extents-100k-peak", "100,000 file extents, peak MiB a rank", "peak-extents", 100_000),
    own(2, "growth-extents-1m", "1,000,000 file extents, ms", "extents", 1_000_000),
    own(2, "growth-extents-1m-peak", "1,000,000 file extents, peak MiB a rank", "peak-extents", 1_000_000),
];
