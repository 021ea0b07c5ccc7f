//! Every pair's measures, as heat maps, charts and a table.

use super::draw::{Anchor, Axis, Canvas, Cell, Chart, HeatMap, Line, Pen, Scale};
use super::html::{heads, table};
use super::page::{Figure, Page};
use crate::diagnostics::{Class, Diagnosis, Pair, THRESHOLD};
use crate::export::Table;
use crate::words::{count, with_error};

const PANEL: f64 = 200.0;
/// The pairs that the page's table lists. The CSV has them all.
const LISTED: usize = 190;

/// The pairs below the diagonal: a column for i and a row for j.
fn triangle<'a>(
    found: &Diagnosis,
    (title, width): (&'a str, f64),
    scale: Option<Scale>,
    paint: impl Fn(&Pair) -> ([u8; 3], &'static str),
) -> HeatMap<'a> {
    let cell = |(place, pair): (usize, &Pair)| {
        let (colour, mark) = paint(pair);
        Cell {
            row: pair.j - 1,
            column: pair.i,
            colour,
            mark,
            pair: Some(place),
        }
    };
    let d = found.latents.len();
    HeatMap {
        title,
        axes: ["latent i", "latent j"],
        rows: (1..d).map(|k| k.to_string()).collect(),
        columns: (0..d - 1).map(|k| k.to_string()).collect(),
        cells: found.pairs.iter().enumerate().map(cell).collect(),
        scale,
        width,
    }
}

/// One measure of every pair, on a scale from zero unless another is given.
pub fn heat_map<'a>(
    found: &Diagnosis,
    panel: (&'a str, f64),
    scale: Option<Scale>,
    value: fn(&Pair) -> f64,
) -> HeatMap<'a> {
    let scale = scale.unwrap_or(Scale::amounts(
        found.pairs.iter().map(value).fold(0.0, f64::max),
    ));
    let paint = |pair: &Pair| {
        (
            scale.colour(value(pair)),
            if pair.collapsed { "×" } else { "" },
        )
    };
    triangle(found, panel, Some(scale), paint)
}

fn classes(found: &Diagnosis) -> Canvas {
    let look = |class| match class {
        Class::Commutative => ([0xe8; 3], "c"),
        Class::AlgebraicOnly => ([0xe6, 0x9f, 0x00], "a"),
        Class::StronglyNonCommutative => ([0x00, 0x52, 0x85], "s"),
    };
    let map = triangle(found, ("(f) Class", PANEL), None, |pair| look(pair.class));
    let mut key = Canvas::new(PANEL + 20.0, 52.0);
    for (row, class) in Class::ALL.into_iter().enumerate() {
        let (([r, g, b], letter), y) = (look(class), 6.0 + 17.0 * row as f64);
        key.rectangle(
            [22.0, y - 6.0, 12.0, 12.0],
            &format!("rgb({r},{g},{b})"),
            "",
        );
        key.text((40.0, y), Anchor::Start, &format!("{letter}: {class}"));
    }
    Canvas::grid([map.draw(), key], 1)
}

pub fn section(page: &mut Page, found: &Diagnosis) -> String {
    let map = |title, value| heat_map(found, (title, PANEL), None, value).draw();
    let ratio = ("(e) R, at the calibrated C", PANEL);
    let panels = [
        map("(a) Commutator, ‖[Aᵢ, Aⱼ]‖", |pair| pair.commutator),
        map("(b) BCH deviation, D", |pair| pair.d),
        map("(c) Order swap, Δ", |pair| pair.delta),
        map("(d) Sensitivity, U", |pair| pair.u),
        heat_map(found, ratio, Some(Scale::around(1.0, 1.0)), |pair| {
            pair.r_calibrated
        })
        .draw(),
        classes(found),
    ];
    let mut html = page.figure(Figure {
        name: "pairs",
        title: "Every pair of latents",
        caption: &format!(
            "Means over {}; in (a) to (e), × marks a pair with a collapsed \
             latent. R = Δ/(C·D) is purple below its target of 1, and its scale stops at 2. A pair is \
             commutative if ‖[Aᵢ, Aⱼ]‖ is at most {THRESHOLD} of ‖Aᵢ‖·‖Aⱼ‖, and otherwise algebraic only if Δ is \
             at most {THRESHOLD} of what a random matrix of the swap's size would cause.",
            found.method()
        ),
        canvas: Canvas::grid(panels, 3),
        numbers: Table::new(Pair::COLUMNS, &found.pairs),
    });
    html += &screening(page, found);
    let row = |pair: &Pair| {
        let mut cells = Vec::from(pair.cells());
        cells.insert(cells.len() - 1, with_error(pair.r, pair.r_se));
        cells
    };
    let head = heads("pair|‖[Aᵢ, Aⱼ]‖|D|Δ|U|R, calibrated C|R, adapted C|class");
    let rows = found.ranked().into_iter().take(LISTED).map(row);
    html + &format!(
        "<details><summary>The {} with the largest Δ, with standard errors</summary>\n{}</details>",
        count(found.pairs.len().min(LISTED) as u64, "pair"),
        table([head].into_iter().chain(rows))
    )
}

/// Δ against its bound, and against the commutator, and what screening would miss.
fn screening(page: &mut Page, found: &Diagnosis) -> String {
    let c = found.c_calibrated;
    let any_collapsed = found.pairs.iter().any(|pair| pair.collapsed);
    let dots = |x: &dyn Fn(&Pair) -> f64| {
        [
            (false, "both latents active", Pen::BLUE),
            (true, "one has collapsed", Pen::ORANGE),
        ]
        .map(|(collapsed, label, pen)| {
            let pairs = found
                .pairs
                .iter()
                .filter(|pair| pair.collapsed == collapsed);
            let label = if any_collapsed { label } else { "" };
            Line::dots(label, pen, pairs.map(|pair| (x(pair), pair.delta)))
        })
    };
    let (bounds, norms) = (dots(&|pair| c * pair.d), dots(&|pair| pair.commutator));
    let both = found.pairs.iter().flat_map(|pair| [c * pair.d, pair.delta]);
    let y = Axis::around("Δ", both);
    let mut x = y.clone();
    x.name = "C·D";
    let bound = Chart {
        guide: Some(x.ends.map(|end| (end, end))),
        x,
        y,
        ..Chart::new("(a) Δ against its bound", ["", ""], &bounds)
    };

    let mut ranked: Vec<_> = found.pairs.iter().collect();
    ranked.sort_by(|a, b| b.d.total_cmp(&a.d));
    let beyond = |value: &dyn Fn(&Pair) -> f64| {
        let mut rests = vec![0.0; ranked.len() + 1];
        for (rank, pair) in ranked.iter().enumerate().rev() {
            rests[rank] = rests[rank + 1] + value(pair);
        }
        let all = rests[0].max(f64::MIN_POSITIVE);
        rests.iter().map(|rest| rest / all).collect::<Vec<_>>()
    };
    let (violation, swap) = (
        beyond(&|pair| pair.violation(c)),
        beyond(&|pair| pair.delta.powi(2)),
    );
    let line = |label, pen, shares: &[f64]| {
        Line::new(label, pen, (0..).map(f64::from).zip(shares.iter().copied()))
    };
    let curves = [
        line("of the violation", Pen::BLUE, &violation),
        line("of the sum of Δ²", Pen::ORANGE, &swap),
    ];
    let curves = &curves[usize::from(violation[0] == 0.0)..];
    let misses = Chart {
        x: Axis::counting("pairs decoded, k", ranked.len() as u64),
        y: Axis::around("share missed", [1.0].into_iter()),
        ..Chart::new("(c) What screening misses", ["", ""], curves)
    };
    let test = Chart::new("(b) Δ against the commutator", ["‖[Aᵢ, Aⱼ]‖", "Δ"], &norms);
    let numbers = ranked.iter().zip(1..).map(|(pair, k)| {
        (
            k,
            pair.i,
            pair.j,
            pair.commutator,
            c * pair.d,
            pair.delta,
            violation[k],
            swap[k],
        )
    });
    let none = if violation[0] == 0.0 {
        " Here no pair violates the bound."
    } else {
        ""
    };
    page.figure(Figure {
        name: "screening",
        title: "The bound, and screening",
        caption: &format!(
            "Each dot is a pair. One below the line in (a) violates Δ ≥ C·D at the calibrated C. Screening \
             ranks the pairs by D, which needs no decoder. Panel (c) is what lies outside the top k; the violation is the sum of max(0, C·D − Δ)².{none} {}",
            found.screened().unwrap_or_default()
        ),
        canvas: Canvas::grid([bound, test, misses].map(|chart| chart.draw()), 3),
        numbers: Table::new("k i j commutator c_times_d delta violation_missed delta_squared_missed", numbers),
    })
}
