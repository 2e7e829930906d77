//! The memory budget, shared among steps and links by weight.

use tutti_stages::Step;

use super::{Draft, Settings};
use crate::{Configuration, Link, Partition, Player};

/// What a player needs besides the rows that its operators hold: its code, blocks and batches in flight.
const PLAYER_OVERHEAD: u64 = 24 << 20;
/// With this much for each player, what its allocator keeps in hand is small beside the budget.
const ROOMY_PLAYER: u64 = 512 << 20;
const MIN_SHARE: u64 = 256 << 10;
/// An operator's share against that of a link's buffer.
const OPERATOR_WEIGHT: u64 = 8;

pub(super) struct Shares {
    /// The bytes of one unit of weight.
    unit: u64,
    force_spill: bool,
    pub window_bytes: u32,
    pub is_short_of_memory: bool,
}

impl Shares {
    pub fn new(draft: &Draft, players: &[Player], configuration: &Configuration, settings: &Settings) -> Self {
        let (unit, window_bytes) = share_memory(draft, players, configuration, settings.memory);
        let is_short_of_memory = settings.memory < players.len() as u64 * ROOMY_PLAYER;
        Self { unit, force_spill: settings.force_spill, window_bytes, is_short_of_memory }
    }

    pub fn of_step(&self, step: &dyn Step) -> usize {
        self.of_weight(step_weight(step))
    }

    pub fn of_link(&self, link: &Link) -> usize {
        self.of_weight(link_weight(link))
    }

    fn of_weight(&self, weight: u64) -> usize {
        match weight {
            0 => 0,
            _ if self.force_spill => 1,
            _ => (weight * self.unit).max(MIN_SHARE) as usize,
        }
    }
}

fn step_weight(step: &dyn Step) -> u64 {
    if step.holds_rows() { OPERATOR_WEIGHT } else { u64::from(step.works_ahead()) }
}

fn link_weight(link: &Link) -> u64 {
    if matches!(link.route.partition, Partition::Range(_)) { OPERATOR_WEIGHT } else { u64::from(link.buffered) }
}

/// The bytes that a unit of weight gets, and the window of a connection, such that every host stays within `memory`.
fn share_memory(draft: &Draft, players: &[Player], configuration: &Configuration, memory: u64) -> (u64, u32) {
    let host_of = |node: usize| Some(&configuration.nodes[node]).filter(|node| !node.is_local()).map(|node| &node.host);
    let mut loads = std::collections::HashMap::<_, [u64; 3]>::new();
    for player in players {
        let [count, weight, connections] = loads.entry(host_of(player.node)).or_default();
        *count += 1;
        for step in player.steps.iter().map(|&step| &draft.steps[step]) {
            *weight += step_weight(step.step.as_ref());
            for link in step.inputs.iter().map(|&link| &draft.links[link]) {
                *weight += link_weight(link);
                *connections += match link.route.partition {
                    Partition::Same => u64::from(!player.steps.contains(&link.from.step)),
                    _ => draft.steps[link.from.step].nodes.len() as u64,
                };
            }
        }
    }
    let window = loads
        .values()
        .map(|[_, _, connections]| memory / 16 / connections.max(&1))
        .min()
        .unwrap_or(0)
        .clamp(64 << 10, 2 << 20);
    let unit = loads.values().map(|&[count, weight, connections]| {
        memory.saturating_sub(count * PLAYER_OVERHEAD + connections * window).max(memory / 4) / weight.max(1)
    });
    (unit.min().unwrap_or(0), window as u32)
}
