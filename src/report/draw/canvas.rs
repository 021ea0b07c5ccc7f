//! A drawing in SVG. Its text is outlines, so it looks the same on a machine with no fonts.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::LazyLock;

use ttf_parser::{Face, GlyphId, OutlineBuilder};

use super::{Tile, data_url};
use crate::report::html::escape;

/// The colour of text that matters less.
pub const GREY: &str = "#555";
/// The size of all text but titles. At the width of a page, the widest figures print it at 7 points.
const TEXT: f64 = 12.5;
const TITLE: f64 = 14.0;
const MACRON: char = '\u{304}';

static FONT: LazyLock<Face> = LazyLock::new(|| {
    Face::parse(dejavu::sans_condensed::regular(), 0).expect("the built-in font is whole")
});

/// Which part of some text lies at its place.
#[derive(Clone, Copy)]
pub enum Anchor {
    Start = 0,
    Middle = 1,
    End = 2,
}

/// A colour from Okabe and Ito's palette, with dashes that tell it apart in grey too.
#[derive(Clone, Copy)]
pub struct Pen {
    pub colour: &'static str,
    pub dashes: &'static str,
    pub width: f64,
}

impl Pen {
    pub const BLUE: Self = Self::new("#0072b2", "none");
    pub const ORANGE: Self = Self::new("#d55e00", "6 3");
    pub const BLACK: Self = Self::new("#000", "2 2");
    const SERIES: [Self; 6] = [
        Self::BLUE,
        Self::ORANGE,
        Self::BLACK,
        Self::new("#009e73", "8 2 2 2"),
        Self::new("#cc79a7", "12 3"),
        Self::new("#e69f00", "4 4"),
    ];

    pub const fn new(colour: &'static str, dashes: &'static str) -> Self {
        Self {
            colour,
            dashes,
            width: 1.7,
        }
    }

    /// A thin, solid line.
    pub const fn rule(colour: &'static str) -> Self {
        Self {
            width: 1.0,
            ..Self::new(colour, "none")
        }
    }

    /// The pen of one of several lines. Past the colours' end, they come again with other dashes.
    pub fn nth(index: usize) -> Self {
        let count = Self::SERIES.len();
        Self {
            dashes: Self::SERIES[(index + index / count) % count].dashes,
            ..Self::SERIES[index % count]
        }
    }
}

#[derive(Clone, Default)]
pub struct Canvas {
    pub width: f64,
    pub height: f64,
    body: String,
    /// The glyphs that the body refers to.
    pub glyphs: BTreeSet<u16>,
}

impl Canvas {
    pub fn new(width: f64, height: f64) -> Self {
        Self {
            width,
            height,
            ..Self::default()
        }
    }

    /// Some drawings in rows of `columns`.
    pub fn grid(panels: impl IntoIterator<Item = Self>, columns: usize) -> Self {
        let (mut all, mut x, mut y) = (Self::default(), 0.0, 0.0);
        for (index, panel) in panels.into_iter().enumerate() {
            if index % columns == 0 {
                (x, y) = (0.0, all.height);
            }
            all.element(format_args!(
                r#"<g transform="translate({x:.1} {y:.1})">{}</g>"#,
                panel.body
            ));
            all.glyphs.extend(panel.glyphs);
            x += panel.width;
            (all.width, all.height) = (all.width.max(x), all.height.max(y + panel.height));
        }
        all
    }

    pub fn element(&mut self, markup: std::fmt::Arguments) {
        self.body
            .write_fmt(markup)
            .expect("a string takes any text");
    }

    pub fn line(&mut self, pen: Pen, points: &[(f64, f64)]) {
        let Pen {
            colour,
            dashes,
            width,
        } = pen;
        let corners: Vec<_> = points
            .iter()
            .map(|(x, y)| format!("{x:.1} {y:.1}"))
            .collect();
        self.element(format_args!(
            r#"<path d="M{}" fill="none" stroke="{colour}" stroke-width="{width}" stroke-linejoin="round" stroke-dasharray="{dashes}"/>"#,
            corners.join("L")
        ));
    }

    /// A disc for a solid pen, and a ring for a dashed one.
    pub fn dot(&mut self, pen: Pen, (x, y): (f64, f64), radius: f64) {
        let colour = pen.colour;
        let paint = if pen.dashes == "none" {
            format!(r#"fill="{colour}""#)
        } else {
            format!(r#"fill="none" stroke="{colour}" stroke-width="1.2""#)
        };
        self.element(format_args!(
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" {paint}/>"#
        ));
    }

    /// `attributes` is markup.
    pub fn rectangle(&mut self, [x, y, width, height]: [f64; 4], fill: &str, attributes: &str) {
        self.element(format_args!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"{attributes}/>"#
        ));
    }

    /// A picture with sharp pixels and a thin frame.
    pub fn picture(&mut self, place: [f64; 4], tile: &Tile) {
        let [x, y, width, height] = place;
        self.element(format_args!(
            r#"<image x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" preserveAspectRatio="none" image-rendering="optimizeSpeed" style="image-rendering:pixelated" xlink:href="{}"/>"#,
            data_url("png", &tile.png())
        ));
        self.rectangle(place, "none", r##" stroke="#bbb" stroke-width="0.5""##);
    }

    /// Black text, whose middle is at the height of `at`.
    pub fn text(&mut self, at: (f64, f64), anchor: Anchor, words: &str) {
        self.write(at, anchor, words, ("#000", TEXT, 0));
    }

    pub fn coloured(&mut self, at: (f64, f64), anchor: Anchor, words: &str, colour: &str) {
        self.write(at, anchor, words, (colour, TEXT, 0));
    }

    pub fn title(&mut self, at: (f64, f64), words: &str) {
        self.write(at, Anchor::Start, words, ("#000", TITLE, 0));
    }

    /// Text that reads upward.
    pub fn upright(&mut self, at: (f64, f64), anchor: Anchor, words: &str) {
        self.write(at, anchor, words, ("#000", TEXT, -90));
    }

    /// The width that [`text`](Self::text) takes.
    pub fn measure(words: &str) -> f64 {
        set(words).1 * TEXT / f64::from(FONT.units_per_em())
    }

    fn write(&mut self, (x, y): (f64, f64), anchor: Anchor, words: &str, style: (&str, f64, i32)) {
        let ((glyphs, length), (colour, size, turn)) = (set(words), style);
        let em = f64::from(FONT.units_per_em());
        let (scale, start) = (size / em, length * f64::from(anchor as u8) / 2.0);
        self.element(format_args!(
            r#"<g aria-label="{}" fill="{colour}" transform="translate({x:.1} {y:.1}) rotate({turn}) scale({scale:.5} {:.5}) translate({:.0} {:.0})">"#,
            escape(words),
            -scale,
            -start,
            -0.35 * em
        ));
        for (glyph, x, y) in glyphs {
            self.glyphs.insert(glyph);
            let raised = if y > 0.0 {
                format!(r#" y="{y:.0}""#)
            } else {
                String::new()
            };
            self.element(format_args!(
                r##"<use xlink:href="#g{glyph}" x="{x:.0}"{raised}/>"##
            ));
        }
        self.body += "</g>";
    }

    /// The drawing as a file of its own.
    pub fn file(&self, title: &str) -> String {
        let (width, height) = (self.width.ceil(), self.height.ceil());
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="{width}" height="{height}" viewBox="0 0 {width} {height}"><title>{}</title>{}<rect width="{width}" height="{height}" fill="#fff"/>{}</svg>
"##,
            escape(title),
            outlines(&self.glyphs),
            self.body
        )
    }

    /// The drawing within a page that has the [`outlines`] of its glyphs.
    pub fn inline(&self, title: &str) -> String {
        let (width, height) = (self.width.ceil(), self.height.ceil());
        format!(
            r#"<svg width="{:.0}" viewBox="0 0 {width} {height}" role="img" aria-label="{}">{}</svg>"#,
            1.12 * width,
            escape(title),
            self.body
        )
    }
}

/// Each glyph of some text with its place, and the length of it all, in the font's units.
fn set(words: &str) -> (Vec<(u16, f64, f64)>, f64) {
    let (mut glyphs, mut x) = (Vec::new(), 0.0);
    for letter in words.chars() {
        let glyph = FONT.glyph_index(letter).unwrap_or_default();
        // The only macron is that of R̄, and the font has it at the height of a small letter.
        let (left, up) = if letter == MACRON {
            (140.0, 330.0)
        } else {
            (0.0, 0.0)
        };
        if letter != ' ' {
            glyphs.push((glyph.0, x - left, up));
        }
        x += f64::from(FONT.glyph_hor_advance(glyph).unwrap_or(0));
    }
    (glyphs, x)
}

/// The definitions of some glyphs.
pub fn outlines(glyphs: &BTreeSet<u16>) -> String {
    let define = |&glyph: &u16| {
        let mut outline = Outline(String::new());
        FONT.outline_glyph(GlyphId(glyph), &mut outline);
        format!(r#"<path id="g{glyph}" d="{}"/>"#, outline.0)
    };
    format!(
        "<defs>{}</defs>",
        glyphs.iter().map(define).collect::<String>()
    )
}

struct Outline(String);

impl OutlineBuilder for Outline {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0 += &format!("M{x} {y}");
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0 += &format!("L{x} {y}");
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0 += &format!("Q{x1} {y1} {x} {y}");
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0 += &format!("C{x1} {y1} {x2} {y2} {x} {y}");
    }

    fn close(&mut self) {
        self.0.push('Z');
    }
}
