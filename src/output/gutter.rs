//! Listings: a file as `cat -n` and the file tools of agents print it, with a number on each line.
//!
//! The gutter of numbers is taken off, and the file is described as if it had come plain. Every
//! line keeps its place, so a preview's numbers are those of the output, which is what a read takes.

use super::lines::{Lines, floor};
use super::preview::{Description, Section, Source, grouped};
use super::sample::{Sample, pattern};
use super::synopsis::Kind;
use super::{code, markdown};

/// How far a tool's heading may push down the first numbered line.
const HEADING_BYTES: usize = 1500;
const HEADING_LINES: usize = 20;
/// A status line may follow a short explanation.
const STATUS_LINES: usize = 4;
const SAMPLE_LINES: usize = 100;
const FEWEST_LINES: usize = 5;
/// A listing may have this many lines with no number, and one more for each ten with a number.
const WRAPPER_LINES: usize = 12;
/// How many jumps in the numbering a preview explains.
const JUMPS_SHOWN: usize = 6;

/// Describes the file that `source` lists, if it is a listing.
pub fn describe(source: &Source, plain: fn(&Source) -> Description) -> Option<Description> {
    let listing = Listing::find(source.lines)?;
    let description = plain(&source.with_text(&listing.text, source.lines.newline));
    // Prose or cells after a rising number may as well be a list, or a table with an id column.
    let is_doubtful = match description.kind {
        Kind::Text => true,
        Kind::Table => description.columns.is_none(),
        _ => false,
    };
    (listing.is_certain || !is_doubtful).then(|| listing.annotate(description, source, "output"))
}

/// The file that `text` lists, if it can only be a listing.
pub fn without_gutter(text: &str) -> Option<String> {
    let listing = Listing::find(Lines::new(text))?;
    listing.is_certain.then_some(listing.text)
}

/// The outline of a listing that a JSON string holds, as in `{"content": "1\timport os\n…"}`.
pub fn quoted_outline(source: &Source, string: &str) -> Option<Vec<Section>> {
    let lines = Lines::new(string);
    let listing = Listing::find(lines)?;
    let file = source.with_text(&listing.text, lines.newline);
    // Only these formats are tried, since JSON could hold a listing of JSON, and so on without end.
    let sample = Sample::new(file.lines);
    let found = markdown::describe(&file, &sample).or_else(|| code::describe(&file, &sample))?;
    let mut sections = listing.annotate(found, source, "string").sections;
    let note = "The longest string is a listing. Its lines are numbered on their own:";
    sections.insert(0, Section::notes([note.to_owned()]).urgent(1));
    Some(sections)
}

/// A line that starts with a number, such as `    12→text` or `L12: text`.
#[derive(Clone, Copy)]
struct Numbered<'a> {
    number: usize,
    /// Whether the number has a fraction, as the later pieces of a long line do in Deep Agents.
    continues: bool,
    /// Whether spaces, zeros or an `L` come before the number.
    is_padded: bool,
    /// What follows the number.
    rest: &'a str,
}

impl<'a> Numbered<'a> {
    #[inline(always)]
    fn parse(line: &'a str) -> Option<Self> {
        let bytes = line.as_bytes();
        let mut start = spaces(line);
        start += usize::from(bytes.get(start) == Some(&b'L'));
        let digits = |at: usize| {
            bytes[at..]
                .iter()
                .take(9)
                .take_while(|b| b.is_ascii_digit())
        };
        let (number, end) = digits(start).fold((0, start), |(number, end), digit| {
            (number * 10 + usize::from(digit - b'0'), end + 1)
        });
        let fraction = match bytes.get(end) {
            Some(b'.') => digits(end + 1).count(),
            _ => 0,
        };
        (end > start).then(|| Self {
            number,
            continues: fraction > 0,
            is_padded: start > 0 || (end > 1 && bytes[0] == b'0'),
            rest: &line[end + fraction + usize::from(fraction > 0)..],
        })
    }

    /// The character that ends the number. The `.` and `)` of a numbered list are not among them.
    fn mark(&self) -> Option<char> {
        let drawn = |c: &char| matches!(c, '|' | '│' | '→' | ':');
        let first = self.rest.chars().next();
        (self.rest.trim_start_matches(' ').chars().next())
            .filter(drawn)
            .or(first.filter(|c| matches!(c, '\t' | ' ')))
    }

    /// What follows `mark`. A blank line may have lost its mark with its trailing spaces.
    #[inline(always)]
    fn after(&self, mark: char) -> Option<&'a str> {
        let rest = match mark {
            ' ' | '\t' => self.rest,
            _ => &self.rest[spaces(self.rest)..],
        };
        let mut chars = rest.chars();
        chars
            .next()
            .is_none_or(|first| first == mark)
            .then_some(chars.as_str())
    }
}

/// How the lines of one listing are numbered.
struct Gutter {
    /// The offset of the first numbered line.
    start: usize,
    mark: char,
    /// Whether a space after the mark belongs to the gutter.
    is_spaced: bool,
    /// Whether only a listing looks like this, whatever its lines hold.
    is_certain: bool,
}

impl Gutter {
    fn find(lines: Lines) -> Option<Self> {
        let text = &lines.text[..floor(lines.text, HEADING_BYTES)];
        let heading = Lines { text, ..lines }.iter().take(HEADING_LINES);
        let (mut above, mut tried) = ("", None);
        for (start, line) in heading {
            let Some(first) = Numbered::parse(line) else {
                if line.contains(char::is_alphanumeric) {
                    above = line;
                }
                continue;
            };
            let Some(mark) = first.mark() else { continue };
            // A heading may itself start with a number, so the line after it gets a try too.
            let is_retry = tried.is_some_and(|number| first.number == number + 1);
            if is_retry || (is_separator(mark) && is_header(above, mark)) {
                return None;
            }
            // After a gutter of spaces alone, the file's own `|` or `:` can look like a mark.
            let later = Lines { text, ..lines }.iter_from(start);
            let mut later = later.filter_map(|(_, line)| Numbered::parse(line.trim_end())?.mark());
            let is_bare = first.rest.starts_with(' ') && later.any(|mark| mark == ' ');
            let gutter = Self::starting(lines, start, if is_bare { ' ' } else { mark });
            if gutter.is_some() || tried.replace(first.number).is_some() {
                return gutter;
            }
        }
        None
    }

    /// The gutter with this `mark`, if the numbers from `start` on rise by one.
    fn starting(lines: Lines, start: usize, mark: char) -> Option<Self> {
        let first = Numbered::parse(lines.at(start))?;
        let (mut contents, mut jumps, mut next) = (Vec::new(), 0, first.number);
        let mut has_blank = false;
        for (_, line) in lines.iter_from(start).take(SAMPLE_LINES) {
            let numbered = Numbered::parse(line).filter(|numbered| !numbered.continues);
            let Some((number, content)) = numbered.and_then(|n| Some((n.number, n.after(mark)?)))
            else {
                continue;
            };
            jumps += usize::from(std::mem::replace(&mut next, number + 1) != number);
            // The matches of a search skip lines all the time.
            if jumps * 10 > contents.len() + 8 {
                return None;
            }
            match content.trim_matches(' ') {
                "" => has_blank = true,
                _ => contents.push(content),
            }
        }
        // A part of a file may be indented throughout, but seldom by an odd number of spaces.
        let is_spaced = mark != '\t' && contents.iter().map(|line| spaces(line)).min()? % 2 == 1;
        let is_indented = |line: &&&str| line[usize::from(is_spaced)..].starts_with([' ', '\t']);
        let indented = contents.iter().filter(is_indented).count();
        let marks = |line: &str| line.trim_ascii_start().matches(mark).count();
        let cells = marks(contents.first()?);
        let is_table =
            is_separator(mark) && cells > 0 && contents.iter().all(|line| marks(line) == cells);
        // A search may match every line, but no file is indented from its first line on.
        let is_search = first.number == 1 && indented == contents.len();
        // A table that pads its numbers also puts a space after them, and it indents no cells.
        let is_drawn = first.is_padded && !first.rest.starts_with(' ');
        let is_nested = mark != ' ' && !is_table && (1..contents.len()).contains(&indented);
        let is_certain = has_blank || mark == '→' || is_drawn || is_nested;
        let is_listing = contents.len() >= FEWEST_LINES && (is_certain || !(is_table || is_search));
        is_listing.then_some(Self {
            start,
            mark,
            is_spaced,
            is_certain,
        })
    }

    /// The number of a line that has this gutter, and the file's own text.
    #[inline(always)]
    fn split<'a>(&self, line: &'a str) -> Option<(Numbered<'a>, &'a str)> {
        let numbered = Numbered::parse(line)?;
        let content = numbered.after(self.mark)?;
        let is_spaced = self.is_spaced && content.starts_with(' ');
        Some((numbered, &content[usize::from(is_spaced)..]))
    }
}

/// How many spaces `text` starts with.
fn spaces(text: &str) -> usize {
    text.bytes().take_while(|&byte| byte == b' ').count()
}

/// Whether tables have this mark between their cells.
fn is_separator(mark: char) -> bool {
    matches!(mark, '\t' | '|' | '│')
}

/// Whether `line` starts with the short name of a column, or with none, and then has `separator`.
fn is_header(line: &str, separator: char) -> bool {
    let name = line.split_once(separator).map(|cells| cells.0.trim());
    name.is_some_and(|name| name.split_whitespace().count() <= 3 && !name.contains([':', '/']))
}

/// A listing without its gutter.
#[derive(Default)]
struct Listing<'a> {
    /// The file, with a blank line in the place of each line that is not one of the file's.
    text: String,
    /// The lines that the tool added, each with its number in the output.
    wrapper: Vec<(usize, &'a str)>,
    /// A line's number in the output and in the file, wherever the difference changes.
    jumps: Vec<(usize, usize)>,
    /// Whether blank lines go uncounted, as they do in the output of `nl`.
    skips_blanks: bool,
    /// Whether only a listing looks like this, whatever its lines hold.
    is_certain: bool,
}

impl<'a> Listing<'a> {
    fn find(lines: Lines<'a>) -> Option<Self> {
        Self::under_status(lines).or_else(|| Self::read(lines, &Gutter::find(lines)?))
    }

    /// Newer Deep Agents numbers no lines, and puts `@@ lines 101-200 of 950 @@` above them.
    fn under_status(lines: Lines<'a>) -> Option<Self> {
        let status = pattern!(r"^@@\ lines\ \d+-\d+.*\ @@$");
        let text = &lines.text[..floor(lines.text, HEADING_BYTES)];
        let heading = || Lines { text, ..lines }.iter().take(STATUS_LINES);
        let (above, (start, line)) =
            (heading().enumerate()).find(|(_, (_, line))| status.is_match(line.as_bytes()))?;
        let first = Numbered::parse(line.strip_prefix("@@ lines")?)?.number;
        let place = above + 2;
        let wrapper = (1..place).zip(heading().map(|line| line.1));
        let blanks = char::from(lines.newline).to_string().repeat(place - 1);
        Some(Self {
            text: blanks + &lines.text[lines.next(start)..],
            wrapper: wrapper.filter(|line| !line.1.is_empty()).collect(),
            jumps: Vec::from_iter((first != place).then_some((place, first))),
            skips_blanks: false,
            is_certain: true,
        })
    }

    fn read(lines: Lines<'a>, gutter: &Gutter) -> Option<Self> {
        let mut listing = Self {
            is_certain: gutter.is_certain,
            ..Self::default()
        };
        listing.text.reserve(lines.text.len());
        let newline = char::from(lines.newline);
        let (mut total, mut jumps, mut owed_newlines) = (0, 0, 0);
        // The latest numbered line's number in the output and in the file.
        let mut latest = None;
        for (place, (start, line)) in (1..).zip(lines.iter()) {
            let numbered = gutter.split(line).filter(|(numbered, content)| {
                start >= gutter.start || (content.is_empty() && !numbered.continues)
            });
            match numbered {
                Some((numbered, content)) if numbered.continues => listing.text += content,
                Some((Numbered { number, .. }, content)) => {
                    let follows = latest.is_some_and(|(_, last)| number == last + 1);
                    let (last_place, last) = latest.unwrap_or((0, 0));
                    let is_jump = place + last != number + last_place;
                    if is_jump && listing.jumps.len() <= JUMPS_SHOWN {
                        listing.jumps.push((place, number));
                    }
                    if is_jump && follows && start > 0 {
                        let above = lines.at(lines.start(start - 1));
                        listing.skips_blanks |= above.trim_ascii().is_empty();
                    }
                    (total, jumps) = (total + 1, jumps + usize::from(!follows));
                    latest = Some((place, number));
                    for _ in 0..std::mem::take(&mut owed_newlines) {
                        listing.text.push(newline);
                    }
                    listing.text += content;
                }
                None if line.trim_ascii().is_empty() => {}
                None => listing.wrapper.push((place, line)),
            }
            owed_newlines += 1;
        }
        listing.text.push(newline);
        // File tools put tags around a listing, and nothing puts them around a table or a list.
        listing.is_certain |= (listing.wrapper.first()).is_some_and(|line| line.1.starts_with('<'));
        let is_wrapped = listing.wrapper.len() <= WRAPPER_LINES + total / 10;
        (is_wrapped && jumps <= 1 + total / 10).then_some(listing)
    }

    /// Adds to the file's description what the tool put around it. `whole` names the listing.
    fn annotate(&self, mut description: Description, source: &Source, whole: &str) -> Description {
        description.sections.insert(0, self.note(whole));
        description.sections.push(self.wrapper(source));
        description
    }

    /// Says how the preview's numbers relate to the file's, unless they are the same.
    fn note(&self, whole: &str) -> Section {
        let relation = match self.jumps[..] {
            [] => return Section::notes(None),
            _ if self.skips_blanks => "The numbers printed in it skip blank lines".to_owned(),
            [(place, number)] if number > place && self.is_first(place) => {
                format!("Add {} for the file's", grouped(number - place))
            }
            [(place, number)] if self.is_first(place) => {
                format!("Subtract {} for the file's", grouped(place - number))
            }
            _ => {
                let shown = self.jumps.iter().take(JUMPS_SHOWN);
                let pairs: Vec<String> = shown.map(|(a, b)| format!("{a} is {b}")).collect();
                let more = if self.jumps.len() > JUMPS_SHOWN {
                    ", …"
                } else {
                    ""
                };
                format!("In the file, line {}{more}", pairs.join(", "))
            }
        };
        let note = format!("Line numbers below are the {whole}'s. {relation}.");
        Section::notes([note]).urgent(1)
    }

    /// Whether the file has no text above the output's line `place`.
    fn is_first(&self, place: usize) -> bool {
        let blank = self.text.len() - self.text.trim_start_matches(['\n', '\r']).len();
        place <= blank + 1
    }

    /// The lines that the tool added, taken from both ends in turn.
    fn wrapper(&self, source: &Source) -> Section {
        let mut section = Section::new("Around the listing:", 2).of(self.wrapper.len());
        let ends = self.wrapper.iter().zip(self.wrapper.iter().rev());
        let rows = ends.flat_map(|(first, last)| [first, last]);
        for &(place, line) in rows.take(self.wrapper.len().min(source.max_rows())) {
            section.push_at(place, source.numbered(place, line));
        }
        section
    }
}
