//! The exact coefficients of the Baker–Campbell–Hausdorff series in the Lyndon basis.
//!
//! They follow from the coefficients of the words in log(eˣeʸ), by Lazard's elimination: if z is the
//! largest letter, a Lie polynomial is also one in the new letters a, [a, z], [[a, z], z], … for each
//! other letter a. Repeating that turns each Lyndon word into one letter, its standard bracket.

use std::collections::HashMap;

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, Storage};
use num_rational::Ratio;

use crate::arguments::order_within;
use crate::{Error, Real, bch};

/// The largest degree that [`LyndonSeries::new`] accepts. Each degree costs a little over twice the last.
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
    degree: usize,
    terms: Vec<(Word, Ratio<i128>)>,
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
        let terms = (1..=degree as u32).flat_map(terms_of_length).collect();
        Ok(Self { degree, terms })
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
        self.terms.iter().map(|&(word, coefficient)| {
            let mut bracket = String::with_capacity(4 * word.length as usize);
            word.spell_bracket(&mut bracket);
            LyndonTerm {
                word: bracket.chars().filter(char::is_ascii_uppercase).collect(),
                bracket,
                coefficient,
            }
        })
    }

    /// Σ c_w \[w\] at two matrices: [`bch`] through this degree, which needs far fewer brackets.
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
        bch(x, y, self.degree)
    }
}

/// A word as bits, with 0 for X and the first letter highest.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Word {
    bits: u32,
    length: u32,
}

impl Word {
    /// The bits from `low` up to `high`.
    fn part(self, low: u32, high: u32) -> Self {
        Self {
            bits: below(self.bits, high) >> low,
            length: high - low,
        }
    }

    /// Its place in the alphabetical order.
    fn rank(self) -> u32 {
        self.bits << (u32::BITS - self.length) | self.length
    }

    /// Appends the standard bracket of a Lyndon word, whose right side is its least proper suffix.
    fn spell_bracket(self, text: &mut String) {
        let Some(cut) = (1..self.length).min_by_key(|&cut| self.part(0, cut).rank()) else {
            return text.push(['X', 'Y'][self.bits as usize]);
        };
        text.push('[');
        self.part(cut, self.length).spell_bracket(text);
        text.push(',');
        self.part(0, cut).spell_bracket(text);
        text.push(']');
    }

    /// For each length, in five bits, the number of runs of one letter that are that long.
    fn runs(self) -> u128 {
        let changes = below(self.bits ^ self.bits >> 1, self.length - 1) << 1;
        let runs = spans(changes | 1 << self.length);
        runs.map(|(low, high)| 1 << (5 * (high - low))).sum()
    }
}

fn below(bits: u32, place: u32) -> u32 {
    bits & ((1 << place) - 1)
}

/// The places of each bit that is set and of the one before it, or 0, from the lowest up.
fn spans(mut starts: u32) -> impl Iterator<Item = (u32, u32)> {
    let mut low = 0;
    std::iter::from_fn(move || {
        let high = starts.trailing_zeros();
        starts &= starts.checked_sub(1)?;
        Some((std::mem::replace(&mut low, high), high))
    })
}

/// A word in the letters of one round of the elimination, each of which is a Lyndon word in X and Y.
#[derive(Clone, Copy)]
struct Spelling {
    word: Word,
    /// A bit just above each letter.
    starts: u32,
    /// The largest letter.
    z: Word,
    /// The `starts` of the other letters, which are those of the next round.
    others: u32,
    /// Those of them that have yet to be moved. The first never is.
    waiting: u32,
}

impl Spelling {
    /// `None` if the word starts with its largest letter. The others determine a Lie polynomial.
    fn new(word: Word, starts: u32) -> Option<Self> {
        let letters = || spans(starts).map(|(low, high)| (word.part(low, high), high));
        let z = letters()
            .map(|(letter, _)| letter)
            .max_by_key(|z| z.rank())?;
        let others = letters().fold(0, |others, (letter, start)| {
            others | u32::from(letter != z) << start
        });
        let waiting = below(others, word.length);
        (waiting != others).then_some(Self {
            word,
            starts,
            z,
            others,
            waiting,
        })
    }

    /// Rewrites a·zᵇ, for the last letter a that waits, as Σ (b choose i) zⁱ·(a's bracket with b − i zs).
    fn move_letter(&mut self, numerators: &mut [i128]) {
        let high = self.waiting.trailing_zeros();
        self.waiting &= self.waiting - 1;
        let [mut low, end] =
            [self.starts, self.others].map(|starts| (below(starts, high) | 1).ilog2());
        if low == end {
            return;
        }
        let (Word { mut bits, .. }, a, z) = (self.word, self.word.part(low, high), self.z);
        let swap = (a.bits << z.length | z.bits) ^ (z.bits << a.length | a.bits);
        let (numerator, b, mut choices) = (numerators[bits as usize], (low - end) / z.length, 1);
        for i in 1..=b {
            low -= z.length;
            bits ^= swap << low;
            choices = choices * (b + 1 - i) / i;
            numerators[bits as usize] += numerator * i128::from(choices);
        }
    }
}

/// The Lyndon words of one length, in alphabetical order, with their coefficients.
fn terms_of_length(length: u32) -> Vec<(Word, Ratio<i128>)> {
    // Those that start with X, and Y itself.
    let words = (0..(1 << (length - 1)).max(2)).map(|bits| Word { bits, length });
    // A coefficient does not depend on the order of the runs (Goldberg, 1956).
    let (mut known, denominator) = (HashMap::new(), denominator(length));
    let numerator = |word: Word| *known.entry(word.runs()).or_insert_with(|| numerator(word));
    let mut numerators: Vec<i128> = words.clone().map(numerator).collect();

    // A move leads to a later word, which has then had its own turn.
    let mut round: Vec<_> = words.rev().map(|word| (word, (2 << length) - 2)).collect();
    let mut lyndon = Vec::new();
    while !round.is_empty() {
        let whole = round.iter().filter(|(_, starts)| *starts == 1 << length);
        lyndon.extend(whole.map(|&(word, _)| word));
        let spelled = round
            .iter()
            .filter_map(|&(word, starts)| Spelling::new(word, starts));
        let mut spellings: Vec<_> = spelled.collect();
        round = spellings.iter().map(|s| (s.word, s.others)).collect();
        while !spellings.is_empty() {
            spellings.retain(|spelling| spelling.waiting != 0);
            spellings
                .iter_mut()
                .for_each(|spelling| spelling.move_letter(&mut numerators));
        }
    }
    lyndon.sort_by_key(|word| word.bits);
    let term = |word: Word| {
        (
            word,
            Ratio::new(numerators[word.bits as usize], denominator),
        )
    };
    lyndon.into_iter().map(term).collect()
}

/// lcm(1, …, n).
fn common_multiple(n: u32) -> i128 {
    (1..=n.into()).fold(1, |lcm, k| lcm * Ratio::new(lcm, k).denom())
}

/// n!·lcm(1, …, n), which serves every word of length n.
fn denominator(n: u32) -> i128 {
    (1..=i128::from(n)).product::<i128>() * common_multiple(n)
}

/// The coefficient of a word in log(eˣeʸ) = Σ (−1)ᵏ⁺¹ (eˣeʸ − 1)ᵏ/k, times its [`denominator`].
fn numerator(word: Word) -> i128 {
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
    let lcm = common_multiple(word.length);
    let term = |k: i128| cuts[n][k as usize] * (lcm / k) * if k % 2 == 1 { 1 } else { -1 };
    (1..=n as i128).map(term).sum()
}
