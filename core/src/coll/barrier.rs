//! Barrier.

#![forbid(unsafe_code)]

use super::blocks::nothing;
use super::selection::Barrier;
use super::team::Team;
use super::{CollTransport, shared};

pub(super) async fn run<P: CollTransport>(team: &mut Team<'_, P>) {
    let Some(hosts) = team.hierarchy::<Barrier>(0, true) else {
        return level(team).await;
    };
    team.enter_host(hosts, 0);
    arrive(team).await;
    if team.enter_leaders(hosts, 0).is_some() {
        level(team).await;
    }
    team.enter_host(hosts, 0);
    release(team).await;
    team.enter_all();
}

async fn level<P: CollTransport>(team: &mut Team<'_, P>) {
    match team.choose(0, true) {
        // ⌈log p⌉ rounds of one message a rank.
        Barrier::Dissemination => {
            let mut distance = 1;
            while distance < team.size {
                team.shift(team.ahead(distance), nothing(), team.behind(distance), nothing()).await;
                distance *= 2;
            }
        }
        // One round of p - 1 messages a rank.
        Barrier::Flat => team.exchange(|_| Some(nothing()), |_| Some(nothing())).await,
        // Two rounds of p - 1 messages in all.
        Barrier::Root => {
            arrive(team).await;
            release(team).await;
        }
    }
}

/// Rank 0 returns once all have arrived.
pub(super) async fn arrive<P: CollTransport>(team: &mut Team<'_, P>) {
    if team.area_state().is_some() {
        Box::pin(shared::run(team, |round| shared::climb(round, None, 0))).await;
    } else if team.rank == 0 {
        team.exchange(|_| None, |_| Some(nothing())).await;
    } else {
        team.send(0, nothing()).await;
    }
}

/// No rank returns before rank 0 has called.
pub(super) async fn release<P: CollTransport>(team: &mut Team<'_, P>) {
    if team.area_state().is_some() {
        Box::pin(shared::run(team, shared::release)).await;
    } else if team.rank == 0 {
        team.exchange(|_| Some(nothing()), |_| None).await;
    } else {
        team.receive(0, nothing()).await;
    }
}
