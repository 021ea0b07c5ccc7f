//! Figures as SVG. Nothing here knows of models or runs.

mod canvas;
mod chart;
mod heat_map;
mod scale;
mod sheet;
mod tile;

pub use canvas::{Anchor, Canvas, GREY, Pen, outlines};
pub use chart::{Axis, Chart, Line};
pub use heat_map::{Cell, HeatMap};
pub use scale::Scale;
pub use sheet::{Mark, Row, Sheet};
pub use tile::{Map, Tile, data_url};
