//! The heat map whose pairs can be clicked, and the pictures that its script shows.

use serde_json::json;

use super::draw::{Map, Scale, Tile, data_url};
use super::html::escape;
use super::order::{AMOUNTS, FAINTEST};
use super::page::Page;
use super::pairs::heat_map;
use super::pictures::image_name;
use super::sample::{Sample, squared_norms};
use crate::Error;
use crate::diagnostics::Diagnosis;
use crate::words::number;

const SCRIPT: &str = include_str!("explorer.js");
/// The page holds pictures of this many pairs, from the largest Δ down.
const PICTURED: usize = 190;
/// With more pairs than this, the slider has every other amount.
const FINE_UP_TO: usize = 66;
/// Pictures with more pixels than this are JPEG, which makes the page four times smaller.
const LOSSLESS_PIXELS: usize = 32 * 32;

pub fn section(page: &mut Page, sample: &mut Sample, found: &Diagnosis) -> Result<String, Error> {
    let ranked = found.ranked();
    let stride = if ranked.len() > FINE_UP_TO { 2 } else { 1 };
    let amounts: Vec<_> = AMOUNTS.into_iter().step_by(stride).collect();
    let index = sample.indices[0];
    let (from, mut pairs) = (sample.model.start(sample.data, index)?, Vec::new());
    for pair in &found.pairs {
        let rank = ranked
            .iter()
            .take(PICTURED)
            .position(|other| std::ptr::eq(*other, pair));
        let [_, _, d, delta, u, r, class] = pair.cells();
        let mut entry = json!({
            "title": format!("a = latent {}, b = latent {}: {class}", pair.i, pair.j),
            "numbers": format!("D = {d}, Δ = {delta}, U = {u}, R = {r} at the calibrated C"),
        });
        if let Some(rank) = rank {
            let [ab, ba, distances] = sample.model.both_orders(&from, pair, &amounts)?;
            let maps = Map::all(&distances);
            let brightest = Map::largest(&maps).max(FAINTEST);
            let mut tiles = [Tile::all(&ab), Tile::all(&ba)].concat();
            tiles.extend(
                maps.iter()
                    .map(|map| map.paint(Scale::distances(brightest))),
            );
            let (strip, (width, height)) = (Tile::stack(&tiles), tiles[0].size());
            entry["strip"] = if width * height > LOSSLESS_PIXELS {
                data_url("jpeg", &strip.jpeg()).into()
            } else {
                data_url("png", &strip.png()).into()
            };
            entry["deltas"] = squared_norms(&distances)
                .map(|x| number(x.sqrt()))
                .collect();
            (entry["brightest"], entry["first"]) = (number(brightest).into(), (rank == 0).into());
        }
        pairs.push(entry);
    }
    let title = "Order swap, Δ";
    let mut map = heat_map(found, (title, 340.0), None, |pair| pair.delta);
    map.axes = ["a", "b"];
    let map = page.drawing(&map.draw(), title);
    let (last, start) = (
        amounts.len() - 1,
        amounts.iter().position(|&x| x == 2.0).unwrap_or(0),
    );
    // Nothing in the data is the user's text, so it cannot end the script.
    let data = json!({ "amounts": amounts, "pairs": pairs });
    let image = escape(&image_name(sample.data, index));
    Ok(format!(
        r#"<p>For two latents a and b, the BCH deviation D says how far their generators are from commuting,
the order swap Δ how much the image changes when they act in the other order, and U how fast it changes with them at all.
<span class="live">Click a pair to see both orders act on {image}.</span></p>
<div id="explorer" class="live">{map}
<div>
<select id="pair" aria-label="The pair"></select>
<p id="numbers"></p>
<div id="views">
<figure><canvas></canvas><figcaption>ab</figcaption></figure>
<figure><canvas></canvas><figcaption>ba</figcaption></figure>
<figure><canvas></canvas><figcaption>|ab − ba|</figcaption></figure>
</div>
<label>Strength <input id="strength" type="range" min="0" max="{last}" value="{start}"> <output id="amount"></output></label>
<p id="effect"></p>
</div>
</div>
<script>const explorer = {data};
{SCRIPT}</script>
"#
    ))
}
