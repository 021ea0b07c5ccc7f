//! The number types of arrays.

use half::f16;

/// The kind of number.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

/// A number as a file stores it.
#[derive(Clone, Copy)]
pub struct Element {
    kind: Kind,
    pub size: usize,
    big_endian: bool,
}

/// Consecutive elements: bytes as they are, and all else in single precision.
pub enum Values {
    Bytes(Vec<u8>),
    Numbers(Vec<f32>),
}

impl Element {
    /// `None` for a size that no such number has.
    pub fn new(kind: Kind, size: usize, big_endian: bool) -> Option<Self> {
        let exists = matches!(size, 2 | 4 | 8) || (size == 1 && kind != Kind::Float);
        exists.then_some(Self {
            kind,
            size,
            big_endian,
        })
    }

    pub fn is_byte(self) -> bool {
        (self.kind, self.size) == (Kind::Unsigned, 1)
    }

    pub fn values(self, bytes: Vec<u8>) -> Values {
        match self.is_byte() {
            true => Values::Bytes(bytes),
            false => Values::Numbers(self.decode(&bytes, |number| number as f32)),
        }
    }

    pub fn decode<T>(self, bytes: &[u8], cast: impl Fn(f64) -> T) -> Vec<T> {
        macro_rules! all {
            ($stored:ty, $widen:expr) => {{
                let words = bytes.as_chunks().0.iter();
                match self.big_endian {
                    true => words
                        .map(|word| cast($widen(<$stored>::from_be_bytes(*word))))
                        .collect(),
                    false => words
                        .map(|word| cast($widen(<$stored>::from_le_bytes(*word))))
                        .collect(),
                }
            }};
        }
        match (self.kind, self.size) {
            (Kind::Unsigned, 1) => all!(u8, f64::from),
            (Kind::Unsigned, 2) => all!(u16, f64::from),
            (Kind::Unsigned, 4) => all!(u32, f64::from),
            (Kind::Unsigned, _) => all!(u64, |n| n as f64),
            (Kind::Signed, 1) => all!(i8, f64::from),
            (Kind::Signed, 2) => all!(i16, f64::from),
            (Kind::Signed, 4) => all!(i32, f64::from),
            (Kind::Signed, _) => all!(i64, |n| n as f64),
            (Kind::Float, 2) => all!(f16, f64::from),
            (Kind::Float, 4) => all!(f32, f64::from),
            (Kind::Float, _) => all!(f64, |x| x),
        }
    }
}
