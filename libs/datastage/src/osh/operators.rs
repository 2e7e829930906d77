//! What an operator's stage needs besides its options: columns on its links, and the kinds of those links.

use tutti_formats::layout::{SchemaField, parse_schema};

use super::bridge;
use super::graph::{Graph, Side};
use super::options::{self, FILE_SET_MODE, OPERATORS};
use super::syntax::{Command, Word, is_reference};
use crate::design::{Column, LinkKind};
use crate::{Properties, Property};

pub const GENERIC: &str = "PxGeneric";
/// The description of the Copy that stands for one.
pub const PARTITIONER: &str = "Only moves rows between partitions.";
const PARTITIONERS: [&str; 7] = ["hash", "modulus", "entire", "same", "roundrobin", "random", "range"];
const COLLECTORS: [&str; 3] = ["ordered", "sortmerge", "roundrobin_coll"];

/// An option that is given, and the property that must then be set.
const IMPLIED: [(&str, &str, &str); 10] = [
    ("part", "selection", "part"),
    ("sample", "selection", "period"),
    ("rereduce", "selection", "rereduce"),
    ("filepattern", "selection", "pattern"),
    ("hashSelector", "selection", "hash"),
    ("keepcol", "comp_mode", "keepcol"),
    ("dropcol", "comp_mode", "dropcol"),
    ("PxPeek field", "columns", "field"),
    ("PxColumnImport schemafile", "selection", "file"),
    ("PxColumnExport schemafile", "selection", "file"),
];

pub(super) struct Operator<'g, 'd> {
    pub graph: &'g mut Graph<'d>,
    pub number: usize,
    pub kind: String,
    pub properties: Properties,
}

/// Whether a parameter stands for whole options, or in a schema, so that its value is needed to read them.
pub fn has_parameters_as_code(command: &Command) -> bool {
    let lists = OPERATORS.iter().find(|(names, ..)| names.split(' ').any(|name| name == command.operator.text));
    let read = lists.and_then(|(.., lists)| options::read(&command.arguments, lists).ok());
    let is_code = |(properties, loose): (Properties, Vec<&Word>)| {
        let is_whole = |word: &&Word| !word.is_quoted && is_reference(&word.text);
        loose.iter().any(is_whole)
            || properties.get("schema").is_some_and(|schema| parse_schema(schema).is_err() && schema.contains("[&"))
    };
    is_reference(&command.operator.text) || read.is_some_and(is_code)
}

/// Makes a stage, whose links are attached, do what the command says.
pub fn fill(graph: &mut Graph, number: usize, command: &Command) {
    let name = command.operator.text.as_str();
    let mut operator = Operator { graph, number, kind: String::new(), properties: Properties::default() };
    let read = operator.read(name, &command.arguments);
    let stage = &mut operator.graph.0.stages[number];
    match read {
        Ok(()) => {
            stage.kind = operator.kind;
            stage.properties.0.append(&mut operator.properties.0);
        }
        Err(message) => stage.refuse(&format!("the OSH operator `{name}`"), &message),
    }
}

pub(super) fn columns(fields: &[SchemaField]) -> Vec<Column> {
    let column = |field: &SchemaField| Column {
        name: field.name.clone(),
        ty: field.ty.ty.to_string(),
        nullable: field.ty.nullable,
        format: field
            .declaration()
            .split_once('{')
            .and_then(|(_, own)| own.strip_suffix('}'))
            .unwrap_or_default()
            .into(),
        ..Column::default()
    };
    fields.iter().map(column).collect()
}

impl Operator<'_, '_> {
    fn read(&mut self, name: &str, words: &[Word]) -> Result<(), String> {
        let text = || words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        let known = OPERATORS.iter().find(|(names, ..)| names.split(' ').any(|own| own == name));
        match (name, known) {
            (_, Some((_, kind, lists))) => {
                let (properties, loose) = options::read(words, lists)?;
                (self.kind, self.properties) = ((*kind).to_owned(), properties);
                return self.finish(name, &loose);
            }
            ("transform", _) if words.iter().any(|word| word.text.starts_with("-expression")) => {
                return Err("the language of an OSH `transform` is not supported; write it as a Transformer".into());
            }
            ("transform", _) => {
                return Err("an OSH `transform` only names its compiled code; use the job's design export".into());
            }
            ("pxbridge", _) => return bridge::read(self, words),
            ("pivot" | "verticalpivot", _) => {
                self.kind = "PxPivot".into();
                self.properties.add("pivot_type", name);
                self.properties.add("PivotCustomOSH", &text());
            }
            _ if PARTITIONERS.contains(&name) || COLLECTORS.contains(&name) => {
                self.kind = "PxCopy".into();
                PARTITIONER.clone_into(&mut self.graph.0.stages[self.number].description);
                self.properties.add("Execmode", if COLLECTORS.contains(&name) { "seq" } else { "" });
                let link = self.graph.link_at(self.number, Side::Input, 0).ok_or("it has no input")?;
                link.target.0.retain(|own| own.name != "Part/Col");
                link.target.add("Part/Col", format!("{name} {}", text()).trim());
            }
            _ => {
                let names = OPERATORS.iter().flat_map(|(names, ..)| names.split(' ')).chain(PARTITIONERS);
                let near = tutti_record::suggest_near(name, names);
                return Err(format!(
                    "the OSH operator `{name}` is not supported{}",
                    near.map_or(String::new(), |near| format!("; {near}"))
                ));
            }
        }
        Ok(())
    }

    fn take(&mut self, name: &str) -> Vec<Property> {
        self.properties.0.extract_if(.., |own| own.name == name).collect()
    }

    fn has(&self, name: &str) -> bool {
        self.properties.0.iter().any(|own| own.name == name)
    }

    fn count(&mut self, side: Side) -> usize {
        self.graph.ports(self.number, side).len()
    }

    fn finish(&mut self, name: &str, loose: &[&Word]) -> Result<(), String> {
        if let Some(word) = loose.first().filter(|_| name != "modify") {
            return Err(format!("`{}` belongs to no option", word.text));
        }
        for (given, property, value) in IMPLIED {
            if self.has(given.strip_prefix(&format!("{} ", self.kind)).unwrap_or(given)) {
                self.properties.add(property, value);
            }
        }
        let last = self.count(Side::Output).saturating_sub(1);
        match self.kind.clone().as_str() {
            "PxJoin" | "PxFunnel" | "PxOracle" | "PxDB2" | "Pxsqlsvr" | "PxOdbc" | "PxTeradata" => {
                self.properties.add("operator", name)
            }
            "PxModify" => {
                // A generated script has a comment inside the quotes.
                let lines = loose.iter().flat_map(|word| word.text.lines()).filter(|line| !line.starts_with("## "));
                self.properties.add("modifyspec", &lines.collect::<Vec<_>>().join("\n"));
            }
            "PxSequentialFile" => self.file(name == "import")?,
            "PxLookup" => self.lookup()?,
            "PxRowGenerator" if self.count(Side::Input) == 0 => self.schema(Side::Output, false)?,
            "PxRowGenerator" => {
                self.kind = "PxColumnGenerator".into();
                self.schema(Side::Output, true)?;
            }
            "PxColumnImport" => self.schema(Side::Output, true)?,
            "PxColumnExport" => self.schema(Side::Input, true)?,
            "PxSwitch" => {
                for value in self.take("discard") {
                    self.properties.add("case", &format!("{}=discard", value.text()));
                }
                self.properties.add("discard", "discard");
            }
            "PxAggregator" => self.properties.0.iter_mut().for_each(|entry| nest_decimals(&mut entry.children.0)),
            "PxCompress" if !self.take("expand").is_empty() => self.kind = "PxExpand".into(),
            "PxEncode" if self.take("direction").iter().any(|own| own.text() == "decode") => {
                self.kind = "PxDecode".into()
            }
            _ => {}
        }
        let has_rejects = ["PxSequentialFile", "PxExternalSource", "PxLookup", "PxColumnImport", "PxColumnExport"];
        if has_rejects.contains(&self.kind.as_str()) && last > 0 {
            self.graph.mark(self.number, Side::Output, last, LinkKind::Reject);
        }
        Ok(())
    }

    /// Declares the columns of `-schema` on a link. `are_added` if the stage has other columns too, and lists these.
    fn schema(&mut self, side: Side, are_added: bool) -> Result<(), String> {
        let Some(text) = self.take("schema").pop() else { return Ok(()) };
        let schema = parse_schema(text.text()).map_err(|error| format!("in the schema, {}", error.message))?;
        if !self.kind.ends_with("Generator") {
            self.properties.add("SchemaFormat", &schema.properties.to_string());
        }
        schema.fields.iter().filter(|_| are_added).for_each(|field| self.properties.add("schema", &field.name));
        if let Some(link) = self.graph.own_link(self.number, side, 0) {
            (link.columns, link.propagates) = (columns(&schema.fields), are_added);
        }
        Ok(())
    }

    fn file(&mut self, is_read: bool) -> Result<(), String> {
        for rejects in self.properties.0.iter_mut().filter(|own| own.name == "rejects") {
            rejects.value = rejects.value.replace("Rejects", "");
        }
        for mode in self.properties.0.iter_mut().filter(|own| own.name == "append\\overwrite") {
            mode.value =
                if ["append", "create"].contains(&mode.text()) { mode.value.clone() } else { "overwrite".into() };
        }
        if !["schema", "schemafile", "fileset"].iter().any(|name| self.has(name)) {
            return Err("it needs `-schema` or `-schemafile`".into());
        }
        self.schema(if is_read { Side::Output } else { Side::Input }, false)?;
        for (option, ty) in [("sourceNameField", "string"), ("recordNumberField", "uint64")] {
            let added = self.properties.get(option).map(|name| Column {
                name: name.into(),
                ty: ty.into(),
                ..Column::default()
            });
            if let Some((added, link)) = added.zip(self.graph.link_at(self.number, Side::Output, 0))
                && !link.columns.is_empty()
                && link.columns.iter().all(|own| own.name != added.name)
            {
                link.columns.push(added);
            }
        }
        if self.has("source") || self.has("destination") {
            self.kind = if is_read { "PxExternalSource" } else { "PxExternalTarget" }.into();
        } else if self.has("fileset") {
            self.kind = "PxFileSet".into();
            let mode = self
                .take("append\\overwrite")
                .pop()
                .map_or("create".into(), |mode| mode.value.replace("overwrite", "replace"));
            self.properties.add(FILE_SET_MODE, if is_read { "" } else { &mode });
        }
        Ok(())
    }

    /// Each `-table` or `-fileset` starts the options of one reference.
    fn lookup(&mut self) -> Result<(), String> {
        if !self.take("createOnly").is_empty() {
            self.kind = "PxLookupFileSet".into();
            return Ok(());
        }
        let failures = self.properties.all("LookupFail");
        let usual =
            failures.first().filter(|_| failures.len() == 1).map(|only| Property::new("LookupFail", only.text()));
        let mut port = 0;
        for property in std::mem::take(&mut self.properties.0) {
            match property.name.as_str() {
                "table" | "fileset" => {
                    port += 1;
                    if property.name == "fileset" && port <= self.count(Side::Input) {
                        let (link, name) = (self.graph.link("fileset"), self.graph.0.stages[self.number].name.clone());
                        let set = self.graph.stage(&format!("{name}_fileset"), "PxLookupFileSet");
                        set.outputs.push(link);
                        set.properties.push(property);
                        self.graph.ports(self.number, Side::Input).insert(port, link);
                    }
                    self.graph.mark(self.number, Side::Input, port, LinkKind::Reference);
                    let link = self.graph.link_at(self.number, Side::Input, port).ok_or("a `-table` has no input")?;
                    link.target.0.extend(usual.clone());
                }
                "transfer_adapter" => self.rename(port, property.text())?,
                "LookupFail" if usual.is_some() => {}
                "key" | "allow_dups" | "LookupFail" => {
                    let link = self.graph.link_at(self.number, Side::Input, port).filter(|_| port > 0);
                    link.ok_or("a table's options must follow `-table`")?.target.push(property);
                }
                _ => self.properties.push(property),
            }
        }
        Ok(())
    }

    /// `transfer* renames a as b, c as d`.
    fn rename(&mut self, port: usize, adapter: &str) -> Result<(), String> {
        let words = adapter.split(|c: char| c.is_whitespace() || ",;".contains(c));
        let words: Vec<_> = words.filter(|word| !["", "transfer*", "transfer", "renames"].contains(word)).collect();
        let rename = |words: &[&str]| match words {
            [old, "as", new] => Ok(format!("{new}={old};")),
            _ => Err("this `-transfer_adapter` is not supported".to_owned()),
        };
        let specification = words.chunks(3).map(rename).collect::<Result<String, _>>()?;
        let link = self.graph.link_at(self.number, Side::Input, port).ok_or("a `-table` has no input")?;
        let (kind, target) = (std::mem::take(&mut link.kind), std::mem::take(&mut link.target));
        self.graph.modify(self.number, Side::Input, port, &specification);
        if let Some(link) = self.graph.link_at(self.number, Side::Input, port) {
            (link.kind, link.target) = (kind, target);
        }
        Ok(())
    }
}

/// A `-decimal` is for the result before it.
fn nest_decimals(results: &mut Vec<Property>) {
    for property in std::mem::take(results) {
        match results.last_mut().filter(|_| property.name == "decimal") {
            Some(result) => result.children.push(property),
            None => results.push(property),
        }
    }
}
