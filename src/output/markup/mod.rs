//! HTML and XML, which share a forgiving scanner.

mod html;
mod tags;
mod xml;

use super::lines::floor;
use super::preview::{Description, Source};
use super::sample::pattern;

pub fn describe(source: &Source) -> Option<Description> {
    let text = source.text.trim_start();
    // `curl -i` puts the headers first.
    if !text.starts_with('<') && !text.starts_with("HTTP/") {
        return None;
    }
    // PHP and templates have tags in their comments and strings.
    if pattern!(r"^<(%|\#|\?(php|hh|=|\s))").is_match(text.as_bytes()) {
        return None;
    }
    let page = pattern!(
        r"(?is)^(HTTP/.*?\n\r?\n)?\s*(<\?xml[^>]*>\s*|<!--([^-]|-[^-])*-->\s*)*
          <(!doctype\ html|html|head|body|div|p|h[1-6]|table|thead|tbody|tr|ul|li|meta|main|nav|span)[\s>]"
    );
    match page.is_match(&text.as_bytes()[..floor(text, 8192)]) {
        true => Some(html::describe(source)),
        false => xml::describe(source),
    }
}
