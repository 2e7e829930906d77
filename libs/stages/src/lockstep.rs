//! Taking the same number of rows from each of several inputs, for as long as each lasts.

use arrow_array::RecordBatch;

use crate::Want;

pub struct Lockstep {
    heads: Vec<Option<RecordBatch>>,
    ended: Vec<bool>,
}

impl Lockstep {
    pub fn new(inputs: usize) -> Self {
        Self { heads: vec![None; inputs], ended: vec![false; inputs] }
    }

    pub fn wants(&self) -> Want {
        match (0..self.heads.len()).find(|&input| self.heads[input].is_none() && !self.ended[input]) {
            Some(input) => Want::Input(input),
            None if self.heads.iter().any(Option::is_some) => Want::Work,
            None => Want::Any,
        }
    }

    /// Gives the wanted input its next batch, or `None` at its end.
    pub fn feed(&mut self, input: usize, batch: Option<RecordBatch>) {
        (self.ended[input], self.heads[input]) = (batch.is_none(), batch);
    }

    /// How many rows every input that has any can give, and those rows.
    pub fn take(&mut self) -> (usize, Vec<Option<RecordBatch>>) {
        let rows = self.heads.iter().flatten().map(RecordBatch::num_rows).min().unwrap_or(0);
        let take = |head: &mut Option<RecordBatch>| {
            let batch = head.take()?;
            *head = (batch.num_rows() > rows).then(|| batch.slice(rows, batch.num_rows() - rows));
            Some(batch.slice(0, rows))
        };
        (rows, self.heads.iter_mut().map(take).collect())
    }
}
