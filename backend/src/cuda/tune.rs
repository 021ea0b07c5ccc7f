//! Chooses each product's tiling by timing them on this GPU. All give the same bits, so the choice
//! changes no result.

use std::collections::HashMap;

use super::cache::{Entry, functions};
use super::compile::{Product, Source, Tiling};
use super::detect::Gpu;
use super::driver::{Call, Memory, Stream};
use crate::{Error, noise};

/// A smaller product takes about as long as its launch, whatever its tiling.
const WORTH_TUNING: usize = 1 << 24;

pub(super) fn tune<'p>(
    gpu: &'static Gpu,
    stream: &mut Stream,
    products: impl Iterator<Item = &'p Product>,
) -> Result<HashMap<&'p Product, Tiling>, Error> {
    let (mut chosen, mut contests) = (HashMap::new(), Vec::new());
    for product in products {
        let tilings = product.tilings();
        if chosen.insert(product, tilings[tilings.len() - 1]).is_some()
            || product.multiplications() < WORTH_TUNING
        {
            continue;
        }
        let contest = Contest::new(product);
        let texts = contest.sources.iter().map(|source| source.text.as_str());
        let entry = Entry::new(gpu, &texts.chain([gpu.name.as_str()]).collect::<Vec<_>>());
        match entry
            .read()
            .and_then(|winner| tilings.get(usize::from(*winner.first()?)))
        {
            Some(&tiling) => drop(chosen.insert(product, tiling)),
            None => contests.push((contest, entry)),
        }
    }
    // Compiling takes far longer than timing, and can use all cores if it is done first.
    functions(
        gpu,
        &contests
            .iter()
            .flat_map(|(contest, _)| &contest.sources)
            .collect::<Vec<_>>(),
    )?;
    for (contest, entry) in contests {
        let arena = contest.prepare(gpu, stream)?;
        let times = arena.calls[1..]
            .iter()
            .map(|call| stream.time(call))
            .collect::<Result<Vec<_>, _>>()?;
        let winner = (0..times.len())
            .min_by(|&a, &b| times[a].total_cmp(&times[b]))
            .expect("a product has a tiling");
        contest.check(&arena, stream, winner)?;
        entry.write(&[winner as u8]);
        chosen.insert(contest.product, contest.product.tilings()[winner]);
    }
    Ok(chosen)
}

pub(super) struct Contest<'p> {
    product: &'p Product,
    /// The plain kernel, and then one for each of the product's tilings.
    sources: Vec<Source>,
}

/// A contest's kernels on made-up factors.
pub(super) struct Arena {
    /// The factors and the result.
    buffers: Vec<Memory>,
    calls: Vec<Call>,
}

impl<'p> Contest<'p> {
    pub fn new(product: &'p Product) -> Self {
        let tilings = [Tiling::Plain].into_iter().chain(product.tilings());
        Self {
            product,
            sources: tilings.map(|tiling| product.bare_kernel(tiling)).collect(),
        }
    }

    pub fn into_sources(self) -> Vec<Source> {
        self.sources
    }

    /// The factors are small integers, whose products and sums are exact at every precision.
    pub fn prepare(&self, gpu: &'static Gpu, stream: &mut Stream) -> Result<Arena, Error> {
        let floats = self.product.floats();
        let buffers = floats
            .iter()
            .map(|floats| Memory::new(&gpu.context, floats * size_of::<f32>()))
            .collect::<Result<Vec<_>, _>>()?;
        for factor in 0..2 {
            let random = noise::Stream {
                key: noise::key(0, 0),
                stream: factor as u32,
            };
            let bytes = (0..)
                .flat_map(|index| random.bits(index))
                .flat_map(u32::to_le_bytes);
            let integers: Vec<_> = bytes
                .take(floats[factor])
                .map(|byte| f32::from(byte % 5) - 2.0)
                .collect();
            stream.upload(&buffers[factor], 0, bytemuck::cast_slice(&integers))?;
        }
        let operands: Vec<_> = buffers.iter().map(|buffer| buffer.at(0, 0)).collect();
        let loaded = functions(gpu, &self.sources.iter().collect::<Vec<_>>())?;
        let calls = loaded
            .into_iter()
            .zip(&self.sources)
            .map(|(function, source)| Call::new(function, source, operands.clone()));
        Ok(Arena {
            calls: calls.collect(),
            buffers,
        })
    }

    /// Fails unless the tiling with this index gives exactly what the plain kernel does.
    pub fn check(&self, arena: &Arena, stream: &mut Stream, tiling: usize) -> Result<(), Error> {
        let mut result = |call: &Call| {
            let mut floats = vec![f32::NAN; self.product.floats()[2]];
            stream.upload(&arena.buffers[2], 0, bytemuck::cast_slice(&floats))?;
            stream.launch(call)?;
            stream
                .download(&arena.buffers[2], bytemuck::cast_slice_mut(&mut floats))
                .map(|()| floats)
        };
        if result(&arena.calls[0])? == result(&arena.calls[1 + tiling])? {
            return Ok(());
        }
        let (name, tiling) = (&self.sources[0].name, self.product.tilings()[tiling]);
        Err(Error::Device(format!(
            "on this GPU, {name} as {tiling:?} disagrees with the plain kernel; please report that, and use --device cpu"
        )))
    }
}
