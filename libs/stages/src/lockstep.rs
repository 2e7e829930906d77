//! Taking the same number of rows from each of several inputs, for as long as each lasts.

use arrow_array::RecordBatch;
use tutti_record::{Result, batch};

use crate::{Operator, Out, Want};

/// `combine` makes the output from so many rows of each input. One that has ended gives `None`.
pub fn lockstep(
    inputs: usize,
    combine: impl Fn(usize, &[Option<RecordBatch>]) -> Result<RecordBatch> + 'static,
) -> Box<dyn Operator> {
    Box::new(Lockstep { heads: vec![None; inputs], ended: vec![false; inputs], combine })
}

struct Lockstep<F> {
    heads: Vec<Option<RecordBatch>>,
    ended: Vec<bool>,
    combine: F,
}

impl<F: Fn(usize, &[Option<RecordBatch>]) -> Result<RecordBatch>> Operator for Lockstep<F> {
    fn wants(&self) -> Want {
        match (0..self.heads.len()).find(|&input| self.heads[input].is_none() && !self.ended[input]) {
            Some(input) => Want::Input(input),
            None if self.heads.iter().any(Option::is_some) => Want::Work,
            None => Want::Any,
        }
    }

    fn push(&mut self, input: usize, batch: RecordBatch, _: &mut Out) -> Result<()> {
        self.heads[input] = Some(batch);
        Ok(())
    }

    fn end_input(&mut self, input: usize, _: &mut Out) -> Result<()> {
        self.ended[input] = true;
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let rows = self.heads.iter().flatten().map(RecordBatch::num_rows).min().unwrap_or(0);
        let fronts: Vec<_> = self.heads.iter_mut().map(|head| batch::take_front(head, rows)).collect();
        out.rows(0, (self.combine)(rows, &fronts)?);
        Ok(())
    }
}
