//! Writes the kernel of some chains. A block takes its rows through every task of one chain, with a
//! barrier after each, and keeps the values that never leave the chain in shared memory.

use std::collections::{HashMap, HashSet};

use super::group::Chain;
use super::source::{Operands, Source, offset, statements};
use crate::array::volume;
use crate::noise::Distribution;
use crate::op::Indices;
use crate::passes::buffers::{Need, pack};
use crate::passes::schedule::elements;
use crate::plan::{Buffer, Kernel, Task, View};

const THREADS: usize = 256;
/// A block takes as many rows as have this many elements in the chain's largest task.
const BLOCK_ELEMENTS: usize = 2048;
/// As above, where an element is a whole dot product.
const BLOCK_DOTS: usize = 512;
/// Well within the 48 KiB that a kernel has without asking, so that several blocks are resident.
const SHARED_BYTES: usize = 32 << 10;
/// A larger value would cost more in resident blocks than it saves in traffic.
const SHARED_VALUE_BYTES: usize = 8 << 10;

#[derive(Default)]
struct Writer {
    operands: Operands,
    /// Declarations of index tables.
    tables: Vec<String>,
    /// For the current chain's values in shared memory, their offset and the floats in a row.
    shared: HashMap<Buffer, (usize, usize)>,
    shared_floats: usize,
}

pub(super) fn kernel(tasks: &[Task], chains: &[Chain]) -> (Source, Vec<(Buffer, bool)>) {
    let (mut writer, mut body, mut blocks) = (Writer::default(), String::new(), 0);
    let is_product = |&index: &usize| matches!(tasks[index].kernel, Kernel::Matmul(_));
    for chain in chains {
        let (rows, members) = (chain.rows, || {
            chain.tasks.iter().map(|&index| &tasks[index])
        });
        let tile = if chain.tasks.iter().any(is_product) {
            BLOCK_DOTS
                / members()
                    .map(|task| task.output.volume() / rows)
                    .fold(1, usize::max)
        } else {
            BLOCK_ELEMENTS
                / members()
                    .map(|task| elements(task) / rows)
                    .fold(1, usize::max)
        };
        let tile = tile.clamp(1, rows);
        writer.share(tasks, chain, tile);
        let steps: Vec<_> = members()
            .map(|task| writer.step(task, rows, tile))
            .collect();
        let first_block = blocks;
        blocks += rows.div_ceil(tile);
        body += &format!(
            "if (blockIdx.x < {blocks}u) {{
const unsigned first = (blockIdx.x - {first_block}u) * {tile}u, last = min(first + {tile}u, {rows}u);
{}
return;
}}\n",
            steps.join("\n__syncthreads();  // the step is whole\n")
        );
    }
    let members = || chains.iter().flat_map(|chain| &chain.tasks);
    let name = format!(
        "chain_{}_steps_{}_products",
        members().count(),
        members().filter(|index| is_product(index)).count()
    );
    let body = format!(
        "__shared__ float shared[{}], partial[{THREADS}];\n{body}",
        writer.shared_floats.max(1)
    );
    let declarations = [
        include_str!("../kernels/chain.cu"),
        &writer.tables.join("\n"),
    ]
    .concat();
    (
        Source::new(
            name,
            &declarations,
            &body,
            writer.operands.0.len(),
            [blocks, THREADS],
        ),
        writer.operands.0,
    )
}

impl Writer {
    /// Gives shared memory to the results that only this chain uses, as far as they fit.
    fn share(&mut self, tasks: &[Task], chain: &Chain, tile: usize) {
        let others = tasks
            .iter()
            .enumerate()
            .filter(|(index, _)| chain.tasks.binary_search(index).is_err());
        let used_elsewhere: HashSet<_> = others
            .flat_map(|(_, task)| &task.inputs)
            .map(|view| view.buffer)
            .collect();
        let (mut values, mut needs) = (Vec::new(), Vec::new());
        for (step, &index) in chain.tasks.iter().enumerate() {
            let View { buffer, .. } = tasks[index].output;
            let row_floats = tasks[index].output.volume() / chain.rows;
            let bytes = tile * row_floats * size_of::<f32>();
            let last_use = chain
                .tasks
                .iter()
                .rposition(|&user| tasks[user].inputs.iter().any(|view| view.buffer == buffer));
            if buffer == Buffer::Result(index)
                && !used_elsewhere.contains(&buffer)
                && bytes <= SHARED_VALUE_BYTES
            {
                values.push((buffer, row_floats));
                needs.push(Need {
                    bytes,
                    alive: step..=last_use.unwrap_or(step),
                });
            }
        }
        self.shared.clear();
        for (((buffer, row_floats), need), start) in
            values.into_iter().zip(&needs).zip(pack(&needs).0)
        {
            if start + need.bytes <= SHARED_BYTES {
                self.shared
                    .insert(buffer, (start / size_of::<f32>(), row_floats));
                self.shared_floats = self
                    .shared_floats
                    .max((start + need.bytes) / size_of::<f32>());
            }
        }
    }

    /// An expression for the element at `offset` in a view's buffer.
    fn element(&mut self, view: &View, offset: &str, written: bool) -> String {
        match self.shared.get(&view.buffer) {
            Some((start, row_floats)) => {
                format!("shared[{start}u + {offset} - first * {row_floats}u]")
            }
            None => format!("{}[{offset}]", self.operands.pointer(view, written)),
        }
    }

    /// A statement that computes the block's rows of a task's result.
    fn step(&mut self, task: &Task, rows: usize, tile: usize) -> String {
        let (inputs, row) = (&task.inputs, task.output.volume() / rows);
        let range = format!("first * {row}u, last * {row}u");
        let store = format!(
            "[&](unsigned i, float value) {{ {} = value; }}",
            self.element(&task.output, "i", true)
        );
        let value = match &task.kernel {
            Kernel::Map(formula) => statements(formula, |slot| {
                self.element(
                    &inputs[slot],
                    &offset(&inputs[slot].shape, &inputs[slot].strides),
                    false,
                )
            }),
            Kernel::Noise(distribution, stream) => {
                let key = self.operands.pointer(&inputs[0], false);
                format!(
                    "return noise<{}>({key}, {stream}u, i);",
                    *distribution == Distribution::Normal
                )
            }
            Kernel::Reduce(reduction, axes) => {
                let (terms, inner) = (
                    volume(&inputs[0].shape[axes.clone()]),
                    volume(&inputs[0].shape[axes.end..]),
                );
                // Neighbouring terms are always worth a warp; otherwise only idle threads are spent.
                let spare = (THREADS / (tile * row)).max(if inner == 1 { 32 } else { 1 });
                let group = 1 << spare.min(terms).ilog2();
                let term = self.element(
                    &inputs[0],
                    &format!("(i / {inner}u * {terms}u + k) * {inner}u + i % {inner}u"),
                    false,
                );
                let arguments = format!(
                    "{range}, partial, [&](unsigned i, unsigned k) {{ return {term}; }}, {store}"
                );
                return format!(
                    "reduce<{THREADS}, {reduction:?}, {terms}, {group}, {}>({arguments});",
                    inner == 1
                );
            }
            Kernel::Take(at) => self.take(at, task),
            Kernel::Spread(at) => self.spread(at, task),
            Kernel::Matmul(_) => self.matmul(task),
            Kernel::Conv | Kernel::ConvTranspose | Kernel::ConvWeights => {
                unreachable!("convolutions are products")
            }
        };
        let batch = if matches!(task.kernel, Kernel::Map(_)) {
            (tile * row).div_ceil(THREADS).min(4)
        } else {
            1
        };
        format!("each<{THREADS}, {batch}>({range}, [&](unsigned i) {{ {value} }}, {store});")
    }

    fn matmul(&mut self, task: &Task) -> String {
        let (shape, rank) = (&task.output.shape, task.output.shape.len());
        // The left factor does not move along the result's columns, nor the right along its rows.
        let [left, right] = [(0, rank - 1), (1, rank - 2)].map(|(slot, summed)| {
            let mut strides = task.inputs[slot].strides.clone();
            let step = std::mem::take(&mut strides[summed]);
            let element = self.element(
                &task.inputs[slot],
                &format!("{} + k * {step}u", offset(shape, &strides)),
                false,
            );
            format!("[&](unsigned k) {{ return {element}; }}")
        });
        format!(
            "return dot<{}>({left}, {right});",
            task.inputs[0].shape[rank - 1]
        )
    }

    /// A statement that sets `p` to element i's position along an axis, and an expression for the
    /// input's element at position `q` there.
    fn along(&mut self, axis: usize, task: &Task) -> (String, String) {
        let (from, to, inner) = (
            task.inputs[0].shape[axis],
            task.output.shape[axis],
            volume(&task.output.shape[axis + 1..]),
        );
        let offset = format!(
            "(i / {}u * {from}u + q) * {inner}u + i % {inner}u",
            to * inner
        );
        (
            format!("const unsigned p = i / {inner}u % {to}u;"),
            self.element(&task.inputs[0], &offset, false),
        )
    }

    fn take(&mut self, at: &Indices, task: &Task) -> String {
        let (position, element) = self.along(at.axis, task);
        let q = run_start(at).map_or_else(
            || self.table(&at.indices) + "[p]",
            |start| format!("p + {start}u"),
        );
        format!("{position} const unsigned q = {q}; return {element};")
    }

    /// Each element of the result adds up its own terms, in their order.
    fn spread(&mut self, at: &Indices, task: &Task) -> String {
        let (position, element) = self.along(at.axis, task);
        if let Some(start) = run_start(at) {
            return format!(
                "{position} const unsigned q = p - {start}u; return q < {}u ? {element} : 0.f;",
                at.indices.len()
            );
        }
        let mut sources: Vec<_> = (0..at.indices.len()).collect();
        sources.sort_by_key(|&source| at.indices[source]);
        let starts: Vec<_> = (0..=task.output.shape[at.axis])
            .map(|p| sources.partition_point(|&source| at.indices[source] < p))
            .collect();
        let (starts, sources) = (self.table(&starts), self.table(&sources));
        format!(
            "{position} float sum = 0.f; for (unsigned k = {starts}[p]; k < {starts}[p + 1]; k++) {{ const unsigned q = {sources}[k]; sum += {element}; }} return sum;"
        )
    }

    fn table(&mut self, entries: &[usize]) -> String {
        let name = format!("table_{}", self.tables.len());
        let entries: Vec<_> = entries.iter().map(usize::to_string).collect();
        self.tables.push(format!(
            "static __device__ const unsigned {name}[] = {{{}}};",
            entries.join(",")
        ));
        name
    }
}

/// The first index, if they are consecutive.
fn run_start(at: &Indices) -> Option<usize> {
    at.indices
        .windows(2)
        .all(|pair| pair[1] == pair[0] + 1)
        .then(|| at.indices[0])
}
