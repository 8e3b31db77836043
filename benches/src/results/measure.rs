//! All that is measured. The keys and units are part of the stored formats.

use lull_monitor::reader::format;

#[derive(PartialEq)]
pub struct Measure {
    pub key: &'static str,
    pub unit: &'static str,
    /// What varies between its figures, if anything.
    pub axis: Option<Axis>,
    pub label: &'static str,
    /// The title of the table that it stands in.
    pub table: &'static str,
    /// What it is and which way is better, for the caption of its plot.
    pub meaning: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    Bytes,
    Idle,
    Ranks,
}

impl Axis {
    pub fn show(self, value: u64) -> String {
        match self {
            Self::Bytes => format::bytes(value),
            Self::Idle if value >= 1000 && value.is_multiple_of(1000) => format!("{} ms", value / 1000),
            Self::Idle => format!("{value} µs"),
            Self::Ranks => format!("{value} ranks"),
        }
    }
}

const fn measure(
    key: &'static str,
    unit: &'static str,
    axis: Option<Axis>,
    [label, table, meaning]: [&'static str; 3],
) -> Measure {
    Measure { key, unit, axis, label, table, meaning }
}

const JOB: &str = "The whole job";
pub const WALL_TIME: &Measure =
    &measure("wall_time", "s", None, ["wall time", JOB, "The time from launch to exit. Less is better."]);
pub const CPU_TIME: &Measure = &measure(
    "cpu_time",
    "s",
    None,
    ["CPU time", JOB, "What all ranks used together, at work and waiting. Less is better."],
);
pub const SWITCHES: &Measure = &measure(
    "context_switches",
    "",
    None,
    ["context switches", JOB, "How often a rank left its core, by choice or not."],
);
pub const PEAK_MEMORY: &Measure = &measure(
    "peak_memory",
    "MiB",
    None,
    ["peak memory", JOB, "That of the largest process. Less is better."],
);
pub const ENERGY: &Measure = &measure(
    "energy",
    "J",
    None,
    ["energy", JOB, "What this host's processors used meanwhile. Less is better."],
);

pub const WAITS: &str = "How the ranks waited";
pub const POLLS: &Measure = &measure(
    "polls",
    "",
    None,
    ["polls", WAITS, "Looks for messages that found nothing. They cost CPU time."],
);
pub const YIELDS: &Measure = &measure(
    "yields",
    "",
    None,
    ["yields", WAITS, "Offers of the core to other threads. Each is a system call."],
);
pub const NAPS: &Measure = &measure(
    "naps",
    "",
    None,
    ["naps", WAITS, "Pauses of a fixed length. A message waits for the end of one."],
);
pub const SLEEPS: &Measure = &measure(
    "sleeps",
    "",
    None,
    ["sleeps", WAITS, "Times that a rank gave up its core until a message came."],
);
pub const WAKEUPS: &Measure = &measure(
    "wakeups",
    "",
    None,
    ["wake-ups", WAITS, "Sleeps that a peer ended. Each delays a message by microseconds."],
);
pub const THREAD_WAKEUPS: &Measure = &measure(
    "thread_wakeups",
    "",
    None,
    [
        "progress wake-ups",
        WAITS,
        "Times that a progress thread woke, to work for a rank that was outside MPI.",
    ],
);

const BYTES: Option<Axis> = Some(Axis::Bytes);
const IDLE: Option<Axis> = Some(Axis::Idle);
const RANKS: Option<Axis> = Some(Axis::Ranks);
pub const WAKE_DELAY: &Measure = &measure(
    "wake_delay",
    "µs",
    IDLE,
    [
        "wake-up delay",
        "Wake-up delay after an idle time",
        "How long a message takes to reach a rank that has waited for it so long. Less is better.",
    ],
);
pub const WAKE_CPU: &Measure = &measure(
    "wake_cpu",
    "%",
    IDLE,
    [
        "CPU of the waiting rank",
        "CPU of the waiting rank meanwhile",
        "The share of a core that a rank uses in a wait of that length. Less is better.",
    ],
);

/// What is measured of one pattern in which messages arrive. The axis is the mean gap between them.
pub struct Arrivals {
    /// Its histogram has every delay.
    pub p50: Measure,
    pub p99: Measure,
    pub cpu: Measure,
    pub power: Measure,
}

const fn arrivals(
    [p50, p99, cpu, power]: [&'static str; 4],
    table: &'static str,
    pattern: &'static str,
) -> Arrivals {
    Arrivals {
        p50: measure(p50, "µs", IDLE, ["p50", table, pattern]),
        p99: measure(
            p99,
            "µs",
            IDLE,
            ["p99", table, "The delay that only one message in a hundred exceeds. Less is better."],
        ),
        cpu: measure(
            cpu,
            "%",
            IDLE,
            ["CPU", table, "The share of a core that the receiver uses meanwhile. Less is better."],
        ),
        power: measure(
            power,
            "W",
            IDLE,
            [
                "power",
                table,
                "What the receiver's host draws meanwhile, with all that runs there. Less is better.",
            ],
        ),
    }
}

pub const STEADY: &Arrivals = &arrivals(
    ["steady_p50", "steady_p99", "steady_cpu", "steady_power"],
    "Delay of steady arrivals",
    "Messages come at a fixed gap, as time steps do.",
);
pub const RANDOM: &Arrivals = &arrivals(
    ["random_p50", "random_p99", "random_cpu", "random_power"],
    "Delay of random arrivals",
    "Messages come at independent random times, as requests to a server do.",
);
pub const BURSTY: &Arrivals = &arrivals(
    ["bursty_p50", "bursty_p99", "bursty_cpu", "bursty_power"],
    "Delay of bursty arrivals",
    "Messages come eight in quick succession, and then none for a while.",
);

pub const OVERLAP_WAIT: &str = "Wait for a transfer of 1 MiB, by what the peer does";
const OVERLAP: &str = "Overlap of that transfer with the peer's computation";
pub const WAIT_INSIDE: &Measure = &measure(
    "wait_both_inside",
    "µs",
    None,
    ["peer waits too", OVERLAP_WAIT, "The transfer alone, with both ranks inside MPI. Less is better."],
);
pub const WAIT_FOR_SENDER: &Measure = &measure(
    "wait_for_sender",
    "µs",
    None,
    [
        "sender computes",
        OVERLAP_WAIT,
        "The receiver's wait, while the sender computes outside MPI. At best it is the transfer alone.",
    ],
);
pub const WAIT_FOR_RECEIVER: &Measure = &measure(
    "wait_for_receiver",
    "µs",
    None,
    [
        "receiver computes",
        OVERLAP_WAIT,
        "The sender's wait, while the receiver computes outside MPI. At best it is the transfer alone.",
    ],
);
pub const SENDER_OVERLAP: &Measure = &measure(
    "sender_overlap",
    "%",
    None,
    [
        "sender computes",
        OVERLAP,
        "The share of the sender's computation that the receiver did not wait for. More is better.",
    ],
);
pub const RECEIVER_OVERLAP: &Measure = &measure(
    "receiver_overlap",
    "%",
    None,
    [
        "receiver computes",
        OVERLAP,
        "The share of the receiver's computation that the sender did not wait for. More is better.",
    ],
);

const COLLECTIVES: &str = "Collectives";
const COST_TO_OTHERS: &str = "What waiting costs others";
const ONE_CALL: &str = "The time of one call among many in a row. Less is better.";
pub const LATENCY: &Measure = &measure(
    "latency",
    "µs",
    BYTES,
    ["latency", "Latency, one way", "Half of a round trip, with no pause between trips. Less is better."],
);
pub const BANDWIDTH: &Measure = &measure(
    "bandwidth",
    "MB/s",
    BYTES,
    [
        "bandwidth",
        "Bandwidth of a stream",
        "What one rank can send to another without a pause. More is better.",
    ],
);
pub const MESSAGE_RATE: &Measure = &measure(
    "message_rate",
    "M/s",
    None,
    [
        "8 B messages",
        "Message rate of a stream",
        "Millions of messages a second from one rank to another. More is better.",
    ],
);
pub const BARRIER: &Measure = &measure("barrier", "µs", None, ["barrier", COLLECTIVES, ONE_CALL]);
pub const ALLREDUCE: &Measure = &measure("allreduce", "µs", BYTES, ["allreduce", COLLECTIVES, ONE_CALL]);
pub const BROADCAST: &Measure = &measure("broadcast", "µs", BYTES, ["broadcast", COLLECTIVES, ONE_CALL]);
pub const IDLE_CPU: &Measure = &measure(
    "idle_cpu",
    "%",
    None,
    [
        "CPU of an idle rank",
        COST_TO_OTHERS,
        "The share of a core that a rank uses in one long wait. Less is better.",
    ],
);
pub const IDLE_POWER: &Measure = &measure(
    "idle_power",
    "W",
    None,
    [
        "power meanwhile",
        COST_TO_OTHERS,
        "What that rank's host draws in the long wait, with all that runs there. Less is better.",
    ],
);
pub const NEIGHBOUR_LOSS: &Measure = &measure(
    "neighbour_loss",
    "%",
    None,
    [
        "core lost by a neighbour",
        COST_TO_OTHERS,
        "What a busy thread loses on the core of a rank that gets a message each millisecond. Less is better.",
    ],
);
pub const CROWDED: &Measure = &measure(
    "crowded_allreduce",
    "µs",
    RANKS,
    [
        "crowded allreduce",
        "Allreduce of 8 B with four ranks to a core",
        "One call, where a rank that keeps its core holds up the others. Less is better.",
    ],
);
pub const STARTUP: &Measure = &measure(
    "startup",
    "ms",
    RANKS,
    [
        "start-up",
        "Start-up, from launch to exit",
        "The whole life of a job that does nothing. Less is better.",
    ],
);

/// The measure with this key.
pub fn find(key: &str) -> Option<&'static Measure> {
    ALL.iter().copied().find(|measure| measure.key == key)
}

/// In the order in which they are shown.
pub const ALL: &[&Measure] = &[
    WALL_TIME,
    CPU_TIME,
    SWITCHES,
    PEAK_MEMORY,
    ENERGY,
    POLLS,
    YIELDS,
    NAPS,
    SLEEPS,
    WAKEUPS,
    THREAD_WAKEUPS,
    WAKE_DELAY,
    WAKE_CPU,
    &STEADY.p50,
    &STEADY.p99,
    &STEADY.cpu,
    &STEADY.power,
    &RANDOM.p50,
    &RANDOM.p99,
    &RANDOM.cpu,
    &RANDOM.power,
    &BURSTY.p50,
    &BURSTY.p99,
    &BURSTY.cpu,
    &BURSTY.power,
    WAIT_INSIDE,
    WAIT_FOR_SENDER,
    WAIT_FOR_RECEIVER,
    SENDER_OVERLAP,
    RECEIVER_OVERLAP,
    LATENCY,
    BANDWIDTH,
    MESSAGE_RATE,
    BARRIER,
    ALLREDUCE,
    BROADCAST,
    IDLE_CPU,
    IDLE_POWER,
    NEIGHBOUR_LOSS,
    CROWDED,
    STARTUP,
];
