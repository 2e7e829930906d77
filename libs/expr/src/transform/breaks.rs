//! Row numbers and key breaks, which look one row back and one row ahead.

use std::collections::HashSet;

use arrow_array::{Array, ArrayRef};
use tutti_record::{Error, Result, keys};

use super::Program;
use crate::eval::Frame;
use crate::expr::Slot;

#[derive(Default)]
pub struct Breaks {
    /// The `partition_by` columns of the row before this batch.
    last_keys: Vec<ArrayRef>,
    group: i64,
    row_number: i64,
}

fn key(program: &Program, frame: &Frame, column: usize) -> Result<ArrayRef> {
    let array = frame.arrays[column].as_ref().ok_or_else(|| Error::internal("a key was pruned"))?;
    keys::canonical(array, &program.spec.input[column].ty)
}

/// Sets `ends[row]` where the next row differs. `next` starts with the row after the batch.
fn mark_changes(ends: &mut [i64], keys: &ArrayRef, next: Option<&ArrayRef>) -> Result<()> {
    let last = keys.len() - 1;
    let changes = arrow_ord::cmp::distinct(&keys.slice(0, last), &keys.slice(1, last))?;
    changes.values().set_indices().for_each(|row| ends[row] = 1);
    if let Some(next) = next {
        ends[last] |= i64::from(differ(&keys.slice(last, 1), next)?);
    }
    Ok(())
}

fn differ(row: &ArrayRef, next: &ArrayRef) -> Result<bool> {
    Ok(arrow_ord::cmp::distinct(row, &next.slice(0, 1))?.value(0))
}

impl Breaks {
    /// `next` is the row after the frame, if there is one and it is needed.
    pub fn mark(
        &mut self,
        program: &Program,
        live: &HashSet<Slot>,
        frame: &mut Frame,
        next: Option<&Frame>,
    ) -> Result<()> {
        let mark = |ends: &mut [i64], frame: &Frame, column: usize| {
            let next = next.map(|next| key(program, next, column)).transpose()?;
            mark_changes(ends, &key(program, frame, column)?, next.as_ref())
        };
        let (rows, mut starts_group) = (frame.rows, false);
        let (mut ends, mut last_keys) = (vec![0; rows], Vec::new());
        ends[rows - 1] = next.is_none().into();
        for column in program.spec.input.indexes_of(&program.spec.partition_by)? {
            let keys = key(program, frame, column)?;
            if let Some(last) = self.last_keys.get(last_keys.len()) {
                starts_group |= differ(last, &keys)?;
            }
            mark(&mut ends, frame, column)?;
            last_keys.push(keys.slice(rows - 1, 1));
        }
        self.last_keys = last_keys;
        let (mut groups, mut numbers, mut starts) = (vec![0; rows], vec![0; rows], i64::from(starts_group));
        for ((group, number), &ends) in groups.iter_mut().zip(&mut numbers).zip(&ends) {
            (self.group, self.row_number) = (self.group + starts, (self.row_number & (starts - 1)) + 1);
            (*group, *number, starts) = (self.group, self.row_number, ends);
        }
        for &slot in live {
            if let Slot::LastInGroup(column) = slot {
                let mut ends = ends.clone();
                program.break_keys(column).into_iter().try_for_each(|key| mark(&mut ends, frame, key))?;
                frame.set(slot, ends.into());
            }
        }
        frame.set(Slot::Group, groups.into());
        frame.set(Slot::RowNumber, numbers.into());
        frame.set(Slot::LastRow, ends.into());
        Ok(())
    }
}
