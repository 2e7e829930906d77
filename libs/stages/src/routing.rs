//! The operators of the steps that send each row, unchanged, to at most one output.

use arrow_array::{RecordBatch, UInt32Array};
use tutti_record::{Result, batch};

use crate::{Context, Operator, Out};

/// The output of each row of a batch. Those with none are filtered.
pub type Ports = Vec<Option<usize>>;

/// Rows for an output that nothing reads count as filtered too.
pub fn router(context: &Context, choose: impl FnMut(&RecordBatch) -> Result<Ports> + 'static) -> Box<dyn Operator> {
    Box::new(Router { choose, connected: context.outputs.iter().map(Option::is_some).collect() })
}

struct Router<F> {
    choose: F,
    connected: Vec<bool>,
}

impl<F: FnMut(&RecordBatch) -> Result<Ports>> Operator for Router<F> {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let mut chosen = vec![Vec::new(); self.connected.len()];
        for (row, port) in (0..).zip((self.choose)(&rows)?) {
            if let Some(port) = port.filter(|&port| self.connected[port]) {
                chosen[port].push(row);
            }
        }
        out.filtered(rows.num_rows() - chosen.iter().map(Vec::len).sum::<usize>());
        for (port, chosen) in chosen.into_iter().enumerate().filter(|(_, chosen)| !chosen.is_empty()) {
            let is_all = chosen.len() == rows.num_rows();
            out.rows(port, if is_all { rows.clone() } else { batch::take(&rows, &UInt32Array::from(chosen))? });
        }
        Ok(())
    }
}

/// Gives every row of every input to the one output.
pub struct PassOn;

impl Operator for PassOn {
    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        out.rows(0, batch);
        Ok(())
    }
}
