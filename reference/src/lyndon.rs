//! The exact coefficients of the Baker–Campbell–Hausdorff series in the Lyndon basis.
//!
//! A Lyndon word's bracket expands to the word itself plus later words of the same letters. So the
//! coefficients follow by substitution from those of the Lyndon words in log(eˣeʸ).

use std::collections::HashMap;

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, Storage};
use num_rational::Ratio;

use crate::bracket::{bracket, order_within, precise_bracket};
use crate::square::{Algebra, Square, argument};
use crate::{Error, Real};

/// The largest degree that [`LyndonSeries::new`] accepts. Each degree costs about four times the last.
///
/// ```
/// # use lievae_reference::*;
/// assert!(LyndonSeries::new(MAX_LYNDON_DEGREE + 1).is_err());
/// ```
pub const MAX_LYNDON_DEGREE: usize = 20;

/// One term of a [`LyndonSeries`]: a coefficient times the standard bracketing of a Lyndon word.
///
/// ```
/// # use lievae_reference::*;
/// let term = LyndonSeries::new(3)?.terms().nth(3).unwrap();
/// assert_eq!((term.word.as_str(), term.bracket.as_str()), ("XXY", "[X,[X,Y]]"));
/// assert_eq!(term.coefficient, Ratio::new(1, 12));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LyndonTerm {
    /// The word in the letters X < Y. Its length is the term's degree.
    pub word: String,
    /// Its bracket \[u,v\], where v is the longest proper suffix that is a Lyndon word.
    pub bracket: String,
    /// The coefficient, in lowest terms. It may be zero.
    pub coefficient: Ratio<i128>,
}

/// log(eˣeʸ) = Σ c_w \[w\] over the Lyndon words w up to some degree, with exact rational c_w.
///
/// ```
/// # use lievae_reference::*;
/// let series = LyndonSeries::new(4)?;
/// let coefficients: Vec<_> = series.terms().map(|term| term.coefficient.to_string()).collect();
/// assert_eq!(coefficients, ["1", "1", "1/2", "1/12", "1/12", "0", "1/24", "0"]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LyndonSeries {
    words: Vec<Word>,
    coefficients: Vec<Ratio<i128>>,
}

/// A Lyndon word as bits, with 0 for X and the first letter highest.
#[derive(Clone, Copy, Debug)]
struct Word {
    bits: u32,
    length: u32,
    /// The indices of its standard factors, unless it is a letter.
    factors: Option<[u32; 2]>,
}

impl LyndonSeries {
    /// The series through the terms of this degree.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// assert_eq!(LyndonSeries::new(10)?.terms().len(), 226);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Order`] unless the degree is from 1 to [`MAX_LYNDON_DEGREE`].
    pub fn new(degree: usize) -> Result<Self, Error> {
        order_within(degree, MAX_LYNDON_DEGREE)?;
        let words = lyndon_words(degree as u32);
        // For each length and number of Ys, the words so far whose coefficient is not zero.
        let mut earlier: HashMap<_, Vec<(Word, i128)>> = HashMap::new();
        let mut solve = |&word: &Word| {
            let earlier = earlier
                .entry((word.length, word.bits.count_ones()))
                .or_default();
            let (mut numerator, denominator) = coefficient_in_logarithm(word);
            for (other, known) in &*earlier {
                numerator -= known * i128::from(coefficient_in_bracket(&words, other, word.bits));
            }
            if numerator != 0 {
                earlier.push((word, numerator));
            }
            Ratio::new(numerator, denominator)
        };
        let coefficients = words.iter().map(&mut solve).collect();
        Ok(Self {
            words,
            coefficients,
        })
    }

    /// Every term, by degree and then alphabetically, including those whose coefficient is zero.
    ///
    /// ```
    /// # use lievae_reference::*;
    /// let words: Vec<_> = LyndonSeries::new(3)?.terms().map(|term| term.word).collect();
    /// assert_eq!(words, ["X", "Y", "XY", "XXY", "XYY"]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn terms(&self) -> impl ExactSizeIterator<Item = LyndonTerm> {
        self.words
            .iter()
            .zip(&self.coefficients)
            .map(|(word, &coefficient)| {
                let bracket = self.spelled(word);
                LyndonTerm {
                    word: bracket.replace(['[', ',', ']'], ""),
                    bracket,
                    coefficient,
                }
            })
    }

    /// Σ c_w \[w\] at two matrices: what [`bch`](crate::bch) gives, at the cost of a bracket a word.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// let (x, y) = (dmatrix![0.0, 0.2; 0.0, 0.0], dmatrix![0.0, 0.0; 0.2, 0.0]);
    /// assert!((LyndonSeries::new(6)?.evaluate(&x, &y)? - bch(&x, &y, 6)?).norm() < 1e-15);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Shape`] unless both are square and of one size; [`Error::NotFinite`];
    /// [`Error::Overflow`].
    pub fn evaluate<T: Real, D: Dim>(
        &self,
        x: &Matrix<T, D, D, impl Storage<T, D, D>>,
        y: &Matrix<T, D, D, impl Storage<T, D, D>>,
    ) -> Result<OMatrix<T, D, D>, Error>
    where
        DefaultAllocator: Allocator<D, D>,
    {
        let mut values = vec![argument(x, x.nrows())?, argument(y, x.nrows())?];
        for factors in self.words.iter().filter_map(|word| word.factors) {
            let [u, v] = factors.map(|index| &values[index as usize]);
            values.push(if factors == [0, 1] {
                precise_bracket(u, v)
            } else {
                bracket(u, v)
            });
        }
        let mut sum = values[0].zero_like();
        for (value, c) in values.iter().zip(&self.coefficients).rev() {
            sum.add_scaled(*c.numer() as f64 / *c.denom() as f64, value);
        }
        sum.in_range()
    }

    fn spelled(&self, word: &Word) -> String {
        let factor = |index: u32| self.spelled(&self.words[index as usize]);
        match word.factors {
            Some([u, v]) => format!("[{},{}]", factor(u), factor(v)),
            None => ["X", "Y"][word.bits as usize].into(),
        }
    }
}

/// The last `count` letters of a word.
fn suffix(bits: u32, count: u32) -> u32 {
    bits & ((1 << count) - 1)
}

/// The words that come before all their rotations, by length and then alphabetically.
fn lyndon_words(degree: u32) -> Vec<Word> {
    let (mut words, mut indices) = (Vec::new(), HashMap::new());
    for length in 1..=degree {
        let rotated = |bits, k| suffix(bits, k) << (length - k) | bits >> k;
        for bits in (0..1 << length).filter(|&bits| (1..length).all(|k| bits < rotated(bits, k))) {
            let factors = (1..length).rev().find_map(|k| {
                let right = *indices.get(&(k, suffix(bits, k)))?;
                Some([indices[&(length - k, bits >> k)], right])
            });
            indices.insert((length, bits), words.len() as u32);
            words.push(Word {
                bits,
                length,
                factors,
            });
        }
    }
    words
}

/// The coefficient of a word of the same letters in the expansion of a Lyndon word's bracket.
fn coefficient_in_bracket(words: &[Word], lyndon: &Word, bits: u32) -> i32 {
    let Some(factors) = lyndon.factors.filter(|_| bits > lyndon.bits) else {
        return (bits == lyndon.bits).into();
    };
    let [u, v] = factors.map(|index| &words[index as usize]);
    // u is the shorter more often than not, so it is tried first.
    let product = |in_u: u32, in_v: u32| {
        if in_u < u.bits || in_v < v.bits || in_u.count_ones() != u.bits.count_ones() {
            return 0;
        }
        match coefficient_in_bracket(words, u, in_u) {
            0 => 0,
            first => first * coefficient_in_bracket(words, v, in_v),
        }
    };
    product(bits >> v.length, suffix(bits, v.length))
        - product(suffix(bits, u.length), bits >> u.length)
}

/// The coefficient of a word of length n in log(eˣeʸ) = Σ (−1)ᵏ⁺¹ (eˣeʸ − 1)ᵏ/k, as a fraction
/// whose denominator n!·lcm(1, …, n) depends on n alone.
fn coefficient_in_logarithm(word: Word) -> (i128, i128) {
    let n = word.length as usize;
    let is_y = |i: usize| word.bits >> (n - 1 - i) & 1 == 1;
    // cuts[j][k] is j! times the coefficient of the first j letters in (eˣeʸ − 1)ᵏ.
    let mut cuts = [[0_i128; MAX_LYNDON_DEGREE + 1]; MAX_LYNDON_DEGREE + 1];
    cuts[0][0] = 1;
    for i in 0..n {
        // A factor XᵃYᵇ from letter i on weighs the multinomial (i + a + b)!/(i! a! b!).
        let (mut weight, mut runs) = (1_u64, [0, 0]);
        for j in (i..n).take_while(|&j| j == i || is_y(j) || !is_y(j - 1)) {
            let run = &mut runs[usize::from(is_y(j))];
            *run += 1;
            weight = weight * (j as u64 + 1) / *run;
            for k in 0..=i {
                cuts[j + 1][k + 1] += cuts[i][k] * i128::from(weight);
            }
        }
    }
    let degrees = 1..=n as i128;
    let lcm = degrees
        .clone()
        .fold(1, |lcm, k| lcm * Ratio::new(lcm, k).denom());
    let term = |k: i128| cuts[n][k as usize] * (lcm / k) * if k % 2 == 1 { 1 } else { -1 };
    (
        degrees.clone().map(term).sum(),
        degrees.product::<i128>() * lcm,
    )
}
