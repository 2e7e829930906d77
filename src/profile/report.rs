//! The rows of a Profile stage, gathered by column.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tutti_record::{Error, IoContext, Result};
use tutti_stages::profile::{ColumnProfile, Frequency, FrequencyKind, SubjectKind};

/// The files that the job writes.
pub const COLUMNS: &str = "columns";
pub const FREQUENCIES: &str = "frequencies";
pub const REJECTS: &str = "rejects";

#[derive(Serialize)]
pub struct Report {
    pub source: String,
    pub rows: u64,
    pub bad_records: u64,
    pub first_bad_record: Option<String>,
    pub candidate_keys: Vec<String>,
    pub columns: Vec<Described>,
}

#[derive(Serialize)]
pub struct Described {
    #[serde(flatten)]
    pub profile: ColumnProfile,
    pub values: Vec<Counted>,
    pub exceptions: Vec<Counted>,
    pub patterns: Vec<Counted>,
    pub word_patterns: Vec<Counted>,
    pub histogram: Vec<Counted>,
}

#[derive(Serialize)]
pub struct Counted {
    pub text: String,
    pub count: u64,
    pub percent: f64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_estimate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
}

#[derive(Deserialize)]
struct BadRecord {
    file: String,
    line: Option<u64>,
    reason: String,
}

pub fn rows_of<T: DeserializeOwned>(path: &Path) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
    let file = File::open(path).cannot(|| "read the profile back")?;
    Ok(serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter().map(|row| row.map_err(Error::internal)))
}

impl Report {
    pub fn read(source: String, directory: &Path) -> Result<Self> {
        let (mut frequencies, mut columns) =
            (rows_of::<Frequency>(&directory.join(FREQUENCIES))?.peekable(), Vec::new());
        for profile in rows_of::<ColumnProfile>(&directory.join(COLUMNS))? {
            let [values, exceptions, patterns, word_patterns, histogram] = Default::default();
            let mut own = Described { profile: profile?, values, exceptions, patterns, word_patterns, histogram };
            let is_of = |row: &Frequency, own: &ColumnProfile| row.column == own.column && row.kind == own.kind;
            while let Some(row) = frequencies.next_if(|row| row.as_ref().map_or(true, |row| is_of(row, &own.profile))) {
                let Frequency { of, text, count, percent, is_estimate, example, .. } = row?;
                let list = match of {
                    FrequencyKind::Value => &mut own.values,
                    FrequencyKind::Exception => &mut own.exceptions,
                    FrequencyKind::Pattern => &mut own.patterns,
                    FrequencyKind::WordPattern => &mut own.word_patterns,
                    FrequencyKind::Bar => &mut own.histogram,
                };
                list.push(Counted { text, count, percent, is_estimate, example });
            }
            columns.push(own);
        }
        let keys = columns.iter().filter(|own| own.profile.is_key).map(|own| own.profile.column.clone());
        let (rows, candidate_keys) = (columns.first().map_or(0, |own| own.profile.rows), keys.collect());
        let mut report = Self { source, rows, bad_records: 0, first_bad_record: None, candidate_keys, columns };
        let rejects = directory.join(REJECTS);
        for bad in rejects.exists().then(|| rows_of(&rejects)).transpose()?.into_iter().flatten() {
            let BadRecord { file, line, reason } = bad?;
            let described =
                format!("{file}{}: {reason}", line.map(|line| format!(", line {line}")).unwrap_or_default());
            if reason.ends_with("not valid UTF-8") {
                return Err(crate::infer::needs_encoding(described));
            }
            report.bad_records += 1;
            report.first_bad_record.get_or_insert(described);
        }
        Ok(report)
    }

    /// Drops those of the last `tried` keys that do not hold, and says whether any does.
    pub fn keep_if_keys(&mut self, tried: usize) -> bool {
        let is_key = |own: &Described| own.profile.kind == SubjectKind::Key;
        let end = self.columns.iter().rposition(is_key).map_or(0, |last| last + 1);
        let before = self.columns.len();
        self.columns.extract_if(end - tried..end, |own| !own.profile.is_key).for_each(drop);
        before - self.columns.len() < tried
    }

    pub fn column_count(&self) -> usize {
        self.columns.iter().filter(|own| own.profile.kind == SubjectKind::Column).count()
    }
}

/// With commas between its thousands.
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// To about six digits.
fn rounded(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        size @ 1e-4..1e15 => {
            let text = format!("{number:.*}", (5 - size.log10().floor() as i32).max(1) as usize);
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        _ => format!("{number:.5e}"),
    }
}

impl Described {
    pub fn title(&self) -> String {
        let name = &self.profile.column;
        match self.profile.kind {
            SubjectKind::Column => name.clone(),
            SubjectKind::Key => format!("({name})"),
            SubjectKind::Words => format!("words of {name}"),
            SubjectKind::Mask => format!("mask of {name}"),
        }
    }

    /// A count of its rows, with its share. Only none is 0%, and only all is 100%.
    pub fn share(&self, count: u64) -> String {
        let percent = 100.0 * count as f64 / self.profile.rows as f64;
        match percent {
            _ if count == 0 => "0".into(),
            _ if count == self.profile.rows => format!("{} (100%)", grouped(count)),
            ..0.1 => format!("{} (<0.1%)", grouped(count)),
            _ => format!("{} ({:.1}%)", grouped(count), percent.min(99.9)),
        }
    }

    /// The figures that the table of all columns lacks.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let it = &self.profile;
        let some = |count: Option<u64>| count.filter(|&count| count > 0).map(|count| self.share(count));
        let quartiles = [&it.lower_quartile, &it.median, &it.upper_quartile].map(Option::as_deref);
        let quartiles = quartiles.into_iter().collect::<Option<Vec<_>>>().map(|all| all.join(", "));
        let is_text = it.r#type.contains("string");
        let lengths = it.min_length.zip(it.max_length).zip(it.mean_length).filter(|_| is_text);
        let facts = [
            ("note", it.remark.clone()),
            ("occur once", some(Some(it.unique))),
            ("mean", it.mean.map(rounded)),
            ("deviation", it.std_dev.map(rounded)),
            (if it.quartiles_are_estimates { "quartiles (estimated)" } else { "quartiles" }, quartiles),
            ("zeros", some(it.zeros)),
            ("negative", some(it.negatives)),
            ("length", lengths.map(|((least, most), mean)| format!("{least} to {most}, mean {mean:.1}"))),
            ("blank", some(Some(it.blanks))),
            ("padded", some(Some(it.padded))),
            ("words for null", some(Some(it.null_words))),
            ("numbers", some(it.numbers.filter(|_| is_text))),
            ("dates", some(it.dates.filter(|_| is_text))),
        ];
        facts.into_iter().filter_map(|(name, fact)| Some((name, fact?))).collect()
    }

    /// The lists that say something, by name.
    pub fn lists(&self) -> impl Iterator<Item = (&'static str, &[Counted])> {
        let is_text = self.profile.r#type.contains("string");
        let lists = [
            ("values", &self.values, self.profile.unique < self.profile.distinct || self.histogram.is_empty()),
            ("exceptions", &self.exceptions, true),
            ("patterns", &self.patterns, is_text),
            ("word patterns", &self.word_patterns, is_text),
        ];
        lists
            .into_iter()
            .filter(|(_, list, is_shown)| *is_shown && !list.is_empty())
            .map(|(name, list, _)| (name, &list[..]))
    }
}
