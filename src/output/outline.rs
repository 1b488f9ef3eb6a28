//! Numbered landmarks, of which the outermost are shown first.

use super::preview::{Section, Source};

const DEPTHS: usize = 7;

pub struct Outline {
    depths: [Vec<(usize, String)>; DEPTHS],
    max_rows: usize,
    pub total: usize,
}

impl Outline {
    pub fn new(source: &Source) -> Self {
        Self {
            depths: Default::default(),
            max_rows: source.max_rows(),
            total: 0,
        }
    }

    /// Counts a landmark at `place`, and builds its row if that could be shown.
    pub fn add(&mut self, depth: usize, place: usize, row: impl FnOnce() -> String) {
        self.total += 1;
        let rows = &mut self.depths[depth.min(DEPTHS - 1)];
        if rows.len() < self.max_rows {
            rows.push((place, row()));
        }
    }

    pub fn section(self, title: &str) -> Section {
        let mut section = Section::new(title, 8).of(self.total);
        for (place, row) in self.depths.into_iter().flatten() {
            section.push_at(place, row);
        }
        section
    }

    /// The outline between a few lines from each end.
    pub fn between_ends(self, source: &Source, title: &str) -> Vec<Section> {
        let [head, tail] = source.ends([8, 4], [2, 1]);
        vec![head, self.section(title), tail]
    }
}
