//! A Data Set as people read it.

use std::sync::Arc;

use tutti_connectors::data_set::segment_path;
use tutti_connectors::{Hosts, StoredSet};
use tutti_formats::delimited::{Dialect, Encoder, TextBuffer};
use tutti_record::text::Flattener;
use tutti_record::{Result, Schema, batch};
use tutti_stages::data_set::{remembered, shape_of, visit_rows};

use crate::terminal::{harmless, print_raw};

pub fn describe(set: &StoredSet) -> Result<String> {
    let (descriptor, mut text) = (&set.descriptor, String::new());
    let mut line = |line: String| text.extend([&harmless(&line), "\n"]);
    line(format!("rows: {}", descriptor.rows()));
    line(format!("bytes: {}", descriptor.bytes()));
    line(format!("format: {}", if descriptor.text.is_some() { "delimited text" } else { "Arrow" }));
    line(format!("partitions: {}", descriptor.partitions()));
    line(format!("ordered: {}", descriptor.ordered));
    remembered(&shape_of(descriptor)?).into_iter().for_each(|known| line(format!("stored: {known}")));
    line("columns:".into());
    descriptor.columns.iter().for_each(|column| line(format!("  {}: {}", column.name, column.ty)));
    for write in &descriptor.writes {
        let time = jiff::Timestamp::from_second(write.time).unwrap_or_default();
        line(format!("written by `{}` at {time}, run {}:", write.job, write.run));
        for segment in &write.segments {
            let path = segment_path(&set.path, segment);
            let state = set.fault(segment).map(|fault| format!(" ({fault})")).unwrap_or_default();
            line(format!("  {}:{}: {} rows{state}", segment.host, path.display(), segment.rows()));
        }
    }
    Ok(text)
}

pub fn dump(hosts: &Hosts, set: &Arc<StoredSet>, names: &[String], mut left: usize) -> Result<()> {
    let all = set.descriptor.schema()?;
    let asked: Schema = names.iter().map(|name| all.find(&name.as_str().into()).cloned()).collect::<Result<_>>()?;
    let columns = if names.is_empty() { all.clone() } else { asked };
    let stored = all.keep(&columns.name_set());
    let in_order = batch::Projection::new(&stored, &columns)?;
    let flattener = Flattener::new(&columns);
    let (mut encoder, mut text) = (Encoder::new(Dialect::default(), flattener.flat.clone()), TextBuffer::default());
    if !print_raw(&encoder.header()?)? {
        return Ok(());
    }
    visit_rows(hosts, set, 0..set.descriptor.partitions(), &stored, |rows| {
        let rows = in_order.apply(&rows.slice(0, rows.num_rows().min(left)))?;
        left -= rows.num_rows();

        text.clear();
        encoder.encode(&flattener.apply(&rows)?, &mut text)?;
        Ok(print_raw(text.bytes())? && left > 0)
    })
}
