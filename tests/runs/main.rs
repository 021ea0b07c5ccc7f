//! That no run is lost: kills, signals, faults, changes, damaged files and stored runs.
#![cfg(unix)]

mod changes;
mod faults;
mod kills;
mod long;
mod mutations;
mod sandbox;
mod settings;
mod stored;
