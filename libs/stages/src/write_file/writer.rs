//! One partition's share of a staged file.
//!
//! Each partition formats its rows into pieces and tells partition 0 their lengths. Partition 0 answers with the
//! place of each piece, in block order if there is one, and the partition writes it there itself. The oldest
//! unfinished block is always answered at once, so waiting for a place cannot deadlock. A stream that is only sorted
//! within its partitions is different: their producers know of no turns, so there a waiting partition spills its rows.

use std::collections::VecDeque;
use std::io::{self, Seek, Write as _};
use std::path::PathBuf;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use tutti_connectors::{Commit, Extent, PAGE, Sequencer, StagedWriter};
use tutti_record::spill::SpillQueue;
use tutti_record::{Budget, Error, Result};

use super::Write;
use crate::file_format::{Encoder, Frame, TextBuffer};
use crate::{Context, Effect, Operator, Out, Want, heard};

/// A partition formats this much before its turn, which keeps it busy while another has a long block.
const MAX_AHEAD_BYTES: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
enum Note {
    /// To partition 0.
    Have(Piece),
    /// To partition 0: no piece follows.
    NoMore,
    /// To partition 0: every piece is in the file.
    Written,
    /// From partition 0: where the oldest unplaced piece goes.
    At(Extent),
}

#[derive(Serialize, Deserialize)]
struct Piece {
    length: usize,
    #[serde(with = "serde_bytes")]
    ending: Vec<u8>,
    ends_block: bool,
    /// From the encoder, for the frame.
    note: Vec<u8>,
}

pub struct Writer {
    plan: Write,
    staged_path: PathBuf,
    encoder: Box<dyn Encoder>,
    is_alone: bool,
    piece_bytes: usize,
    max_waiting_bytes: usize,
    filling: TextBuffer,
    waiting: VecDeque<TextBuffer>,
    waiting_bytes: usize,
    spare: Vec<TextBuffer>,
    /// Rows that came while too much text was waiting, with their number of batches.
    backlog: Option<(SpillQueue, usize)>,
    disk: Option<StagedWriter>,
    phase: Phase,
    /// On partition 0.
    owner: Option<Owner>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Formatting,
    /// The input has ended, but not all of it is formatted.
    Ending,
    Draining,
    Written,
}

struct Owner {
    sequencer: Sequencer,
    frame: Box<dyn Frame>,
    commit: Commit,
    unplaced: Vec<VecDeque<Piece>>,
    ended: Vec<bool>,
    /// The partition that holds the oldest unfinished block.
    turn: usize,
    still_writing: usize,
}

impl Writer {
    pub fn new(plan: Write, context: &Context) -> Result<Self> {
        let owner = (context.partition == 0).then(|| Owner::new(&plan, context)).transpose()?;
        let piece_bytes = context.sizes.block_bytes;
        Ok(Self {
            staged_path: plan.target.staged_path(&context.run.token),
            backlog: (plan.sorted && !plan.ordered)
                .then(|| (SpillQueue::new(Budget::new(0), context.scratch.clone()), 0)),
            encoder: plan.encoder(context)?,
            is_alone: context.partitions == 1,
            plan,
            piece_bytes,
            max_waiting_bytes: (context.memory / 2).min(MAX_AHEAD_BYTES).max(2 * piece_bytes),
            filling: TextBuffer::default(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            spare: Vec::new(),
            disk: None,
            phase: Phase::Formatting,
            owner,
        })
    }

    fn is_full(&self) -> bool {
        self.waiting_bytes > self.max_waiting_bytes
    }

    fn format(&mut self, batch: &RecordBatch, out: &mut Out) -> Result<()> {
        let written = self.encoder.encode(batch, &mut self.filling, out)?;
        out.tally.written += written as u64;
        if self.encoder.is_full(&self.filling, self.piece_bytes) { self.announce(false, out) } else { Ok(()) }
    }

    fn announce(&mut self, ends_block: bool, out: &mut Out) -> Result<()> {
        let note = self.encoder.cut(&mut self.filling)?;
        let text = self.filling.bytes();
        let ending = text[text.len().saturating_sub(PAGE)..].to_vec();
        out.tell(0, &Note::Have(Piece { length: text.len(), ending, ends_block, note }))?;
        if !text.is_empty() {
            self.waiting_bytes += text.len();
            self.waiting.push_back(std::mem::replace(&mut self.filling, self.spare.pop().unwrap_or_default()));
        }
        Ok(())
    }

    fn write_oldest(&mut self, extent: &Extent) -> io::Result<()> {
        let mut text = self.waiting.pop_front().ok_or_else(|| io::Error::other("a place was given for no piece"))?;
        let disk = self.disk.take().map_or_else(|| StagedWriter::open(&self.staged_path), Ok)?;
        self.disk.insert(disk).write(extent, text.bytes())?;
        self.waiting_bytes -= text.bytes().len();
        text.clear();
        self.spare.push(text);
        Ok(())
    }
}

impl Operator for Writer {
    fn held_bytes(&self) -> usize {
        self.waiting_bytes
    }

    fn wants(&self) -> Want {
        let has_backlog = self.backlog.as_ref().is_some_and(|(_, batches)| *batches > 0);
        match (self.phase, &self.owner) {
            (Phase::Formatting, _) if has_backlog && !self.is_full() => Want::Work,
            (Phase::Formatting, _) if self.is_full() && self.backlog.is_none() => Want::Peers,
            (Phase::Formatting, _) | (Phase::Written, None) => Want::Any,
            (Phase::Ending, _) if !has_backlog || !self.is_full() => Want::Work,
            (Phase::Draining, _) if self.waiting.is_empty() => Want::Work,
            (Phase::Written, Some(owner)) if owner.still_writing == 0 => Want::Work,
            _ => Want::Peers,
        }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        let is_full = self.is_full();
        let Some((rows, batches)) = self.backlog.as_mut().filter(|_| is_full) else { return self.format(&batch, out) };
        *batches += 1;
        rows.push(batch)
    }

    fn end_block(&mut self, _: usize, out: &mut Out) -> Result<()> {
        out.end_block();
        if self.is_alone { Ok(()) } else { self.announce(true, out) }
    }

    fn end_input(&mut self, _: usize, _: &mut Out) -> Result<()> {
        self.phase = Phase::Ending;
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        if let Some((rows, batches)) = &mut self.backlog
            && let Some(batch) = rows.pop()?
        {
            *batches -= 1;
            return self.format(&batch, out);
        }
        if self.phase == Phase::Ending {
            self.phase = Phase::Draining;
            self.encoder.finish(&mut self.filling, out)?;
            out.close();
            self.announce(true, out)?;
            return out.tell(0, &Note::NoMore);
        }
        if self.phase == Phase::Draining {
            self.plan.target.explain(self.disk.as_mut().map_or(Ok(()), StagedWriter::finish))?;
            self.phase = Phase::Written;
            return out.tell(0, &Note::Written);
        }
        if let Some(mut owner) = self.owner.take() {
            self.plan.target.explain(owner.sequencer.finish(&owner.frame.tail()?))?;
            out.effects.push(Effect::Staged(owner.commit));
        }
        Ok(())
    }

    fn hear(&mut self, from: usize, message: &[u8], out: &mut Out) -> Result<()> {
        match (heard(message)?, &mut self.owner) {
            (Note::At(extent), _) => {
                let written = self.write_oldest(&extent);
                self.plan.target.explain(written)
            }
            (Note::Have(piece), Some(owner)) if !self.plan.ordered && !self.plan.sorted => {
                owner.place(from, &piece, out)
            }
            (Note::Have(piece), Some(owner)) => {
                owner.unplaced[from].push_back(piece);
                owner.place_in_turn(out)
            }
            (Note::NoMore, Some(owner)) => {
                owner.ended[from] = true;
                owner.place_in_turn(out)
            }
            (Note::Written, Some(owner)) => {
                owner.still_writing -= 1;
                Ok(())
            }
            (_, None) => Err(Error::internal("a note for the owner of a file reached another partition")),
        }
    }
}

impl Owner {
    fn new(plan: &Write, context: &Context) -> Result<Self> {
        let (mut file, commit) = plan.target.stage(&context.run.token)?;
        let (frame, head) = plan.frame(Some(&file))?;
        plan.target.explain(file.seek(io::SeekFrom::End(0)).and_then(|_| file.write_all(&head)))?;
        Ok(Self {
            sequencer: plan.target.explain(Sequencer::new(file))?,
            frame,
            commit,
            unplaced: (0..context.partitions).map(|_| VecDeque::new()).collect(),
            ended: vec![false; context.partitions],
            turn: 0,
            still_writing: context.partitions,
        })
    }

    fn place(&mut self, partition: usize, piece: &Piece, out: &mut Out) -> Result<()> {
        if piece.length == 0 {
            return Ok(());
        }
        self.frame.placed(piece.length, &piece.note)?;
        out.tell(partition, &Note::At(self.sequencer.place(piece.length, &piece.ending)))
    }

    fn place_in_turn(&mut self, out: &mut Out) -> Result<()> {
        let mut passed = 0;
        while passed < self.ended.len() {
            match self.unplaced[self.turn].pop_front() {
                Some(piece) => {
                    self.place(self.turn, &piece, out)?;
                    passed = 0;
                    if !piece.ends_block {
                        continue;
                    }
                }
                None if self.ended[self.turn] => passed += 1,
                None => break,
            }
            self.turn = (self.turn + 1) % self.ended.len();
        }
        Ok(())
    }
}
