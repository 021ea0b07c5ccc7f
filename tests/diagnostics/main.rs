//! The diagnostics and the report, on tiny models whose generators are planted.

mod calibration;
mod commands;
mod pairs;
mod planted;
mod report;
mod single_images;
