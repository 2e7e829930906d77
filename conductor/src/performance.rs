//! The I/O around the life cycle: one gRPC stream for each section, the clock, and signals.

use prost::Message;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;
use tutti_connectors::Commit;
use tutti_proto::instruction::Kind as Told;
use tutti_proto::report::Kind;
use tutti_proto::section_leader_client::SectionLeaderClient;
use tutti_proto::{Connect, Instruction, MAX_MESSAGE_BYTES, Part, Report, Secret, Start, root_cause};
use tutti_record::{Error, ErrorKind, IoContext, Result};
use tutti_score::Score;

use crate::Audience;
use crate::leader::LocalLeader;
use crate::life_cycle::{Command, Event, LifeCycle, TICK};
use crate::report::Gatherer;

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// `None` under `nohup`.
    hang_up: Option<Signal>,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).cannot(|| "listen for signals");
        let hang_up = (!ignores_hang_up()).then(|| listen(SignalKind::hangup())).transpose()?;
        Ok(Self { interrupt: listen(SignalKind::interrupt())?, terminate: listen(SignalKind::terminate())?, hang_up })
    }

    async fn next(&mut self) -> Error {
        let how = tokio::select! {
            _ = self.interrupt.recv() => "Ctrl-C (SIGINT)",
            _ = self.terminate.recv() => "SIGTERM",
            Some(()) = async { self.hang_up.as_mut()?.recv().await } => "SIGHUP",
        };
        Error::new(ErrorKind::Interrupted, format!("the run was interrupted by {how}"))
    }
}

fn ignores_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|signals| signals & 1 != 0)
}

/// Plays the score, adding what its players stage to `commits`. Every process has ended when this returns.
pub async fn perform(
    score: &Score,
    mut signals: Signals,
    report: &mut Gatherer<'_>,
    audience: &mut dyn Audience,
    commits: &mut Vec<Commit>,
) -> Result<()> {
    let mut leader = LocalLeader::spawn(score.is_short_of_memory)?;
    let performed = async {
        let secret = tutti_proto::random_hex(32)?;
        let channel = tokio::select! {
            channel = leader.connect(&secret) => channel?,
            request = signals.next() => return Err(request),
        };
        let (reports, heard) = mpsc::channel(256);
        let sections = start_sections(score, &secret, &channel, &reports)?;
        Performance { score, report, audience, commits }.follow(sections, heard, signals).await
    };
    let performed = performed.await;
    leader.end().await;
    performed
}

/// A section's next report, or why there are no more.
type Heard = Result<Report>;

/// Starts a section for each node that has players. Dropping its sender stops it.
fn start_sections(
    score: &Score,
    secret: &str,
    channel: &Channel,
    reports: &mpsc::Sender<Heard>,
) -> Result<Vec<mpsc::UnboundedSender<Instruction>>> {
    let (encoded, mut sections) = (prost::bytes::Bytes::from(score.encode()?), Vec::new());
    for (number, node) in score.nodes.iter().enumerate() {
        let players = (0..score.players.len()).filter(|&player| score.players[player].node == number);
        let label = |player| format!("{}:{}", node.name, score.player_stages(player)).chars().take(200).collect();
        let parts: Vec<Part> = players.map(|player| Part { player: player as u32, label: label(player) }).collect();
        if parts.is_empty() {
            continue;
        }
        let (section, instructions) = mpsc::unbounded_channel();
        let start = Start { score: encoded.clone(), secret: secret.to_owned(), parts };
        section.send(Instruction { kind: Some(Told::Start(start)) }).map_err(Error::internal)?;
        sections.push(section);

        let mut client = SectionLeaderClient::new(channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let request = Secret::new(secret)?.request(UnboundedReceiverStream::new(instructions));
        let (reports, host) = (reports.clone(), node.host.clone());
        tokio::spawn(async move {
            let relay = async {
                let mut stream = client.perform(request).await?.into_inner();
                while let Some(report) = stream.message().await? {
                    let _ = reports.send(Ok(report)).await;
                }
                Ok::<_, tonic::Status>(())
            };
            let cause = relay.await.map_or_else(|status| root_cause(&status), |()| "it ended its reports".into());
            let _ = reports.send(Err(Error::failed(format!("lost the section leader on {host}: {cause}")))).await;
        });
    }
    Ok(sections)
}

struct Performance<'a, 'p> {
    score: &'a Score,
    report: &'a mut Gatherer<'p>,
    audience: &'a mut dyn Audience,
    commits: &'a mut Vec<Commit>,
}

impl Performance<'_, '_> {
    async fn follow(
        mut self,
        mut sections: Vec<mpsc::UnboundedSender<Instruction>>,
        mut heard: mpsc::Receiver<Heard>,
        mut signals: Signals,
    ) -> Result<()> {
        let names = (0..self.score.players.len()).map(|player| self.score.describe_player(player)).collect();
        let keeps_rejects =
            self.score.links.iter().any(|link| self.score.stage_of(link.from.step).rejects() == Some(link.from));
        let mut life_cycle = LifeCycle::new(names, sections.len(), keeps_rejects);
        let mut clock = tokio::time::interval_at(tokio::time::Instant::now() + TICK, TICK);
        // Time that this process spends suspended must not count against the players.
        clock.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let event = tokio::select! {
                Some(heard) = heard.recv() => match heard {
                    Ok(report) => match self.take(report).transpose() {
                        Some(event) => event.unwrap_or_else(Event::Failed),
                        None => continue,
                    },
                    Err(error) => Event::SectionEnded(error),
                },
                request = signals.next() => Event::Failed(request),
                _ = clock.tick() => {
                    self.report.changed_stages().inspect(|stages| self.audience.progress(stages));
                    Event::Tick
                }
            };
            for command in life_cycle.step(event) {
                match command {
                    Command::Connect(addresses) => {
                        let connect = Instruction { kind: Some(Told::Connect(Connect { addresses })) };
                        // A section that cannot be told has ended, and that is an event of its own.
                        sections.iter().for_each(|section| drop(section.send(connect.clone())));
                    }
                    Command::Stop => sections.clear(),
                    Command::Finish(result) => return result,
                }
            }
        }
    }

    fn take(&mut self, report: Report) -> Result<Option<Event>> {
        self.report.control_bytes += report.encoded_len() as u64;
        let player = report.player as usize;
        let kind = report.kind.filter(|_| player < self.score.players.len());
        match kind.ok_or_else(|| Error::internal("a report is malformed"))? {
            Kind::Ready(address) => return Ok(Some(Event::Ready { player, address })),
            Kind::Done(counts) => {
                self.report.count(player, counts);
                return Ok(Some(Event::Done { player }));
            }
            Kind::Failed(error) => return Err(serde_json::from_str(&error).map_err(Error::internal)?),
            Kind::Exited(how) => return Err(Error::failed(format!("{} {how}", self.score.describe_player(player)))),
            Kind::Counts(counts) => {
                let (waiting, moved) = (counts.waiting, self.report.count(player, counts));
                return Ok(Some(Event::Alive { player, stalled: waiting && !moved }));
            }
            Kind::Usage(usage) => self.report.sample(player, usage),
            Kind::Log(log) => self.report.log(player, log, self.audience),
            Kind::Staged(commit) => self.commits.push(serde_json::from_str(&commit).map_err(Error::internal)?),
        }
        Ok(None)
    }
}
