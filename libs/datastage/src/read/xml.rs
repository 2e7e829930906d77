//! The XML export, which spells a `.dsx` as elements.

use std::path::Path;
use std::rc::Rc;

use tutti_record::Result;
use tutti_record::text::mark_length;

use super::element::{Element, Reader};
use super::record::{GENERATED, Record, unescape_xml};
use super::{assemble, glimpse, open as open_at, refuse_utf16};
use crate::{Entry, Export, Kind};

pub fn recognises(_: &Path, start: &[u8]) -> bool {
    let text = glimpse(start);
    text.starts_with('<') && text.contains("<DSExport")
}

pub fn open(path: &Path) -> Result<Export> {
    refuse_utf16(path)?;
    let (path, name, mut export): (Rc<Path>, _, _) = (path.into(), path.display().to_string(), Export::default());
    // The parser's positions would not count a byte order mark.
    let first = mark_length(&super::first_bytes(&path, 3)?) as u64;
    let mut reader = Reader::new(&name, open_at(&path, first)?, first);
    reader.next_child()?.ok_or_else(|| reader.error("there is no `DSExport` element"))?;
    loop {
        reader.start_object();
        let start = reader.position();
        let Some(section) = reader.next_child()? else { return Ok(export) };
        match section.name.as_str() {
            "Job" | "SharedContainer" => {
                let is_outline = |inner: &Element| inner.get("Identifier") == "ROOT" || inner.get("Name") == "JobType";
                let is_job = section.name == "Job";
                let outline = record(reader.complete(section, &is_outline)?);
                let kind = if is_job { assemble::kind(&outline) } else { Kind::Container };
                let (path, name) = (path.clone(), name.clone());
                export.push(Entry::new(outline.get("Identifier").to_owned(), kind, move || {
                    let mut reader = Reader::new(&name, open_at(&path, start)?, start);
                    let object = reader.next_child()?.ok_or_else(|| reader.error("the file has changed"))?;
                    let object = reader.complete(object, &|inner| !GENERATED.contains(&inner.get("Name")))?;
                    assemble::design(&record(object), kind)
                        .map_err(|error| error.context(format!("{name}, byte {start}")))
                }));
            }
            "ParameterSets" => {
                let sets = record(reader.complete(section, &|_| true)?);
                export.parameter_sets.extend(sets.members.iter().map(|(_, set)| assemble::parameter_set(set)));
            }
            _ => {
                while let Some(object) = reader.next_child()? {
                    reader.start_object();
                    reader.complete(object, &|_| false)?;
                }
            }
        }
    }
}

fn record(element: Element) -> Record {
    let mut record = Record::default();
    for (key, value) in element.attributes {
        record.set(if key == "Type" { "OLEType" } else { &key }, value);
    }
    for child in element.children {
        let name = child.get("Name").to_owned();
        match child.name.as_str() {
            "Property" => record.set(&name, unescape_xml(&name, &child.text)),
            "Collection" => child.children.into_iter().for_each(|member| record.add(&name, self::record(member))),
            _ => record.add("", self::record(child)),
        }
    }
    record
}
