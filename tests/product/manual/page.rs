//! What a Markdown page holds that can be wrong: blocks, code in prose, links and headings.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    /// Each with its line.
    pub code_in_prose: Vec<(usize, String)>,
    pub links: Vec<(usize, String)>,
    pub anchors: Vec<String>,
}

pub struct Block {
    pub line: usize,
    /// The language, and then the words that say how it is tested.
    pub fence: String,
    pub text: String,
}

impl Page {
    pub fn read(path: &Path) -> Self {
        let markdown = std::fs::read_to_string(path).unwrap();
        let mut page = Self { path: path.into(), ..Self::default() };
        let mut text = String::new();
        for (event, range) in Parser::new_ext(&markdown, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || markdown[..range.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let fence = if let CodeBlockKind::Fenced(fence) = kind { fence.to_string() } else { String::new() };
                    page.blocks.push(Block { line: line(), fence, text: String::new() });
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text = std::mem::take(&mut text),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line(), dest_url.to_string()));
                }
                Event::Code(code) => {
                    text += &code;
                    page.code_in_prose.push((line(), code.to_string()));
                }
                Event::Text(more) => text += &more,
                _ => {}
            }
        }
        page
    }

    pub fn name(&self) -> &str {
        self.path.file_stem().unwrap().to_str().unwrap()
    }

    pub fn fault(&self, line: usize, problem: &str) -> String {
        format!("{}:{line}: {problem}", self.path.strip_prefix(super::ROOT).unwrap().display())
    }
}

impl Block {
    pub fn language(&self) -> &str {
        self.fence.split(' ').next().unwrap()
    }

    /// The value of `key=value` on the fence.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.fence.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }
}

/// As GitHub makes them.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}
