//! Reports as single pages, with no script and nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tutti_record::secrets;

use super::harmless;

/// Text from a job or its data. It is masked first, since escaping could hide a secret from the mask.
pub fn plain(text: &str) -> String {
    harmless(&secrets::mask(text))
}

pub struct Page<'a> {
    pub title: &'a str,
    pub subject: &'a str,
    /// Beyond what all pages have.
    pub style: &'static str,
    /// The ids and names of its sections.
    pub sections: &'a [(&'a str, &'a str)],
}

impl Page<'_> {
    pub fn around(&self, main: Markup) -> String {
        let (subject, today) = (plain(self.subject), jiff::ZonedDateTime::now().date());
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) ": " (subject) }
                    style { (PreEscaped(include_str!("page.css"))) (PreEscaped(self.style)) }
                }
                body {
                    header {
                        div {
                            p.brand { "Tutti " (env!("CARGO_PKG_VERSION")) }
                            h1 { (self.title) }
                            p { (subject) " · " (today) }
                        }
                        nav { @for (id, name) in self.sections { a href={ "#" (id) } { (name) } } }
                    }
                    main { (main) }
                }
            }
        };
        page.into_string()
    }
}

/// A share as a bar. Any but none can be seen.
pub fn bar(part: f64, whole: f64, class: &str) -> Markup {
    let width = if part == 0.0 { 0.0 } else { (100.0 * part / whole.max(1.0)).max(1.0) };
    html! { .bar { i class=(class) style={ "width:" (format!("{width:.1}")) "%" } {} } }
}
