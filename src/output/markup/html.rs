//! HTML: the title, the headings and the first of the visible text.

use super::tags::{Tags, Token, append_words};
use crate::output::lines::Numbers;
use crate::output::outline::Outline;
use crate::output::preview::{Description, Section, Source, clip, grouped};
use crate::output::synopsis::Kind;

const COUNTED: [&str; 6] = ["a", "img", "table", "form", "pre", "script"];
const HEADINGS: [&str; 7] = ["title", "h1", "h2", "h3", "h4", "h5", "h6"];
const INLINE: [&str; 7] = ["a", "b", "i", "em", "strong", "code", "span"];

pub fn describe(source: &Source) -> Description {
    let position = |names: &[&str], name: &str| {
        (names.iter()).position(|known| known.eq_ignore_ascii_case(name))
    };
    let mut outline = Outline::new(source);
    let mut numbers = Numbers::new(source.lines);
    let mut counts = [0; COUNTED.len()];
    let (mut heading, mut title) = (None, String::new());
    let text_chars = source.max_chars / 3;
    let (mut text, mut in_main, mut drawings) = (String::new(), false, 0usize);
    let mut tags = Tags::new(source.text);
    while let Some((at, token)) = tags.next() {
        match token {
            Token::Open { name, empty, .. } => {
                if let Some(index) = position(&COUNTED, name) {
                    counts[index] += 1;
                }
                if position(&INLINE, name).is_none() {
                    append_words(&mut text, " ", text_chars.saturating_mul(4));
                }
                if position(&["script", "style"], name).is_some() && !empty {
                    tags.skip_content(name);
                } else if let Some(level) = position(&HEADINGS, name).filter(|_| drawings == 0) {
                    heading = Some((level, at));
                    title.clear();
                } else if name == "svg" && !empty {
                    drawings += 1;
                } else if !in_main && position(&["main", "article"], name).is_some() {
                    // What came before was navigation.
                    in_main = true;
                    text.clear();
                }
            }
            Token::Close("svg") => drawings = drawings.saturating_sub(1),
            Token::Close(name) if position(&HEADINGS, name).is_some() => {
                if let Some((level, at)) = heading.take() {
                    outline.add(level, at, || {
                        let title = clip(decoded(&title).trim_end(), source.width);
                        format!("{}: <{}> {title}", numbers.at(at), HEADINGS[level])
                    });
                }
            }
            Token::Close(_) => {}
            Token::Text(words) => {
                if heading.is_some() {
                    append_words(&mut title, words, source.width * 4);
                }
                if drawings == 0 && !matches!(heading, Some((0, _))) {
                    append_words(&mut text, words, text_chars.saturating_mul(4));
                }
            }
        }
    }
    let counts: Vec<String> = (COUNTED.iter().zip(counts))
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| format!("{} <{name}>", grouped(count)))
        .collect();
    let counts = (!counts.is_empty()).then(|| format!("Elements include {}", counts.join(", ")));
    let mut sections = vec![Section::notes(counts), outline.section("Headings:")];
    if text.is_empty() {
        sections.extend(source.ends([8, 4], [2, 1]));
    } else {
        let mut start = Section::new("Start of the text:", 4);
        start.push(clip(decoded(&text).trim_end(), text_chars));
        sections.push(start);
    }
    Description::new(Kind::Html, "HTML", sections)
}

/// Spells out the commonest entities. The rest stay as written.
fn decoded(text: &str) -> String {
    let entities = [
        ("&nbsp;", " "),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];
    (entities.iter()).fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
}
