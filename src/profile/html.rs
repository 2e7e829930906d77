//! A profile as one page.

use maud::{Markup, html};

use super::report::{Counted, Described, Report, grouped};
use crate::terminal::harmless;
use crate::terminal::page::{Page, bar};

pub fn page(report: &Report) -> String {
    let with_nulls = report.columns.iter().filter(|own| own.profile.nulls > 0).count();
    let cards = [
        (report.rows, "rows"),
        (report.column_count() as u64, "columns"),
        (with_nulls as u64, "with nulls"),
        (report.candidate_keys.len() as u64, "candidate keys"),
        (report.bad_records, "bad records, left out"),
    ];
    let page = Page { title: "Profile", subject: &report.source, style: include_str!("profile.css"), sections: &[] };
    page.around(html! {
        .cards { @for (count, name) in cards { .panel { b { (grouped(count)) } (name) } } }
        @if let Some(first) = &report.first_bad_record { p.lead { "The first bad record is " (first) } }
        .panel { (overview(report)) }
        @for (number, own) in report.columns.iter().enumerate() { (details(own, number)) }
    })
}

fn value(text: &str) -> Markup {
    html! { @if text.is_empty() { i { "empty" } } @else { code title=(text) { (harmless(text)) } } }
}

fn overview(report: &Report) -> Markup {
    html! {
        table.overview {
            tr { th { "Column" } th { "Type" } th { "Nulls" } th { "Distinct" } th { "Least" } th { "Greatest" } }
            @for (number, own) in report.columns.iter().enumerate() {
                @let it = &own.profile;
                tr {
                    td { a href={ "#c" (number) } { (own.title()) } @if it.is_key { " " span.key { "key" } } }
                    td { (it.r#type) }
                    td { (own.share(it.nulls)) (bar(it.nulls as f64, it.rows as f64, "bad")) }
                    td { (grouped(it.distinct)) (bar(it.distinct as f64, it.rows as f64, "share")) }
                    @for end in [&it.min, &it.max] { td { @if let Some(end) = end { (value(end)) } } }
                }
            }
        }
    }
}

fn details(own: &Described, number: usize) -> Markup {
    html! {
        h2 id={ "c" (number) } { (own.title()) " " small { (own.profile.r#type) } }
        section.panel.column {
            div {
                h3 { "figures" }
                dl {
                    dt { "distinct" } dd { (grouped(own.profile.distinct)) }
                    dt { "nulls" } dd { (own.share(own.profile.nulls)) }
                    @for (name, fact) in own.facts() { dt { (name) } dd { (fact) } }
                }
            }
            @if own.histogram.len() > 1 { (histogram(own)) }
            @for (name, list) in own.lists() { div { h3 { (name) } (ranking(own, list)) } }
        }
    }
}

fn histogram(own: &Described) -> Markup {
    let most = own.histogram.iter().map(|bar| bar.count).max().unwrap_or(0).max(1);
    html! {
        div {
            h3 { "spread" @if own.profile.quartiles_are_estimates { " (estimated)" } }
            .histogram role="img" aria-label="histogram" {
                @for bar in &own.histogram {
                    span title={ "from " (bar.text) ": " (own.share(bar.count)) } {
                        i.share style={ "height:" ((bar.count * 100).div_ceil(most)) "%" } {}
                    }
                }
            }
            .axis { @for end in [&own.profile.min, &own.profile.max] { span { (end.as_deref().unwrap_or_default()) } } }
        }
    }
}

fn ranking(own: &Described, list: &[Counted]) -> Markup {
    let most = list.first().map_or(0, |first| first.count);
    html! {
        @for it in list {
            .ranked title=[it.example.as_ref().map(|example| format!("as in {example}"))] {
                span { (value(&it.text)) } span { (own.share(it.count)) } (bar(it.count as f64, most as f64, "share"))
            }
        }
    }
}
