//! Groups kernels into stages: the second level of fusion, which keeps a few samples in the cache
//! through a stack of convolutions or a chain of small matrix products.

use crate::op::Reduction;
use crate::plan::{Buffer, Kernel, Task, View};

/// A task on fewer elements than this is not worth dividing, unless it can join a stage.
const SMALL: usize = 4096;
/// A row with more elements than this is wide: the second-level cache holds only a few such values.
const WIDE_ROW: usize = 1 << 14;
/// The rows in a tile of wide convolutions. bf16 takes samples in pairs.
const WIDE_TILE: usize = 2;
/// The same for narrow ones, whose weights outweigh their images, and are read again for each tile.
pub(crate) const NARROW_TILE: usize = 16;
/// A stage has at least this many tiles where it has the rows, so that small batches use several cores.
const MIN_TILES: usize = 8;

/// The tasks of one stage, by index, in order.
pub(super) struct Group {
    pub rows: usize,
    pub tile: usize,
    pub tasks: Vec<usize>,
}

/// How a task divides along the first axis of its operands.
pub(crate) struct Division {
    pub rows: usize,
    /// For each input, whether a row needs only its own row of it.
    pub inputs: Vec<bool>,
    /// Whether each row has its own row of the output; otherwise their results add up.
    pub output: bool,
}

/// `None` for a task that must see all its operands at once.
pub(crate) fn division(task: &Task) -> Option<Division> {
    let rank = task.output.shape.len();
    let (inputs, output) = match &task.kernel {
        Kernel::Map(_) if rank > 0 => (
            task.inputs
                .iter()
                .map(|view| view.strides[0] != 0)
                .collect(),
            true,
        ),
        Kernel::Reduce(_, axes) if axes.start > 0 => (vec![true], true),
        Kernel::Reduce(Reduction::Sum, _) if task.output.volume() <= SMALL => (vec![true], false),
        Kernel::Take(at) | Kernel::Spread(at) if at.axis > 0 => (vec![true], true),
        Kernel::Matmul(_) if rank == 3 => (vec![true, true], true),
        Kernel::Conv | Kernel::ConvTranspose => (vec![true, false], true),
        Kernel::ConvWeights => (vec![true, true], false),
        _ => return None,
    };
    let rows = if output {
        task.output.shape[0]
    } else {
        task.inputs[0].shape[0]
    };
    Some(Division {
        rows,
        inputs,
        output,
    })
}

pub(super) fn schedule(tasks: &[Task]) -> Vec<Group> {
    let divisions: Vec<_> = tasks.iter().map(division).collect();
    let dependencies: Vec<_> = (0..tasks.len())
        .map(|index| dependencies(tasks, &divisions, index))
        .collect();
    let mut stage_of: Vec<Option<usize>> = vec![None; tasks.len()];
    let mut groups = Vec::new();
    let mut waiting: Vec<_> = (0..tasks.len()).collect();

    // Places a task in a stage if all that it needs is in earlier ones or, row by row, in this one.
    let mut place = |index: usize, stage: usize| {
        let met = |&(other, by_rows): &(usize, bool)| {
            stage_of[other].is_some_and(|s| s < stage || by_rows)
        };
        let ready = dependencies[index].iter().all(met);
        stage_of[index] = ready.then_some(stage);
        ready
    };
    loop {
        // First all that has no use for a stage, so that nothing in the next one is kept out by it.
        waiting.retain(|&index| {
            let alone = divisions[index].is_none() || elements(&tasks[index]) < SMALL;
            let placed = alone && place(index, groups.len());
            if placed {
                let rows = divisions[index]
                    .as_ref()
                    .map_or(1, |division| division.rows);
                groups.push(Group {
                    rows,
                    tile: rows,
                    tasks: vec![index],
                });
            }
            !placed
        });
        let Some(&first) = waiting.first() else {
            return groups;
        };
        let rows_of = |index: usize| divisions[index].as_ref().map(|division| division.rows);
        let rows = rows_of(first).expect("the first waiting task is ready, and did not run alone");
        // Wide and narrow convolutions want different tiles, and so different stages.
        let wide = row_elements(&tasks[first]) > WIDE_ROW;
        let suits = |task: &Task| match row_elements(task) > WIDE_ROW {
            true => wide,
            false => !(wide && is_convolution(task)),
        };
        let joins = |index: &mut usize| {
            rows_of(*index) == Some(rows) && suits(&tasks[*index]) && place(*index, groups.len())
        };
        let mut members: Vec<_> = waiting.extract_if(.., joins).collect();
        // Nothing in the stage waits for a sum over rows. It goes as early as it can, while its
        // operands are in the cache, and then they can leave it.
        members.sort_by_key(|&index| match divisions[index] {
            Some(Division { output: false, .. }) => {
                let before = dependencies[index].iter().map(|&(other, _)| other);
                (before.max().unwrap_or(0), true)
            }
            _ => (index, false),
        });
        let member_tasks = || members.iter().map(|&index| &tasks[index]);
        let least = match (member_tasks().any(is_convolution), wide) {
            (false, _) => 1,
            (true, true) => WIDE_TILE,
            (true, false) => NARROW_TILE,
        };
        let widest = member_tasks().map(row_elements).fold(1, usize::max);
        // A pass over the weights for a handful of rows would cost more than another core gains.
        let tiles = MIN_TILES.min(rows.div_ceil(least).next_power_of_two().max(2));
        let most = rows.div_ceil(tiles).next_multiple_of(2).min(rows);
        let tile = SMALL.div_ceil(widest).max(least).min(most);
        groups.push(Group {
            rows,
            tile,
            tasks: members,
        });
    }
}

fn is_convolution(task: &Task) -> bool {
    matches!(
        task.kernel,
        Kernel::Conv | Kernel::ConvTranspose | Kernel::ConvWeights
    )
}

/// The size of a row in the largest of its operands that divide by rows.
fn row_elements(task: &Task) -> usize {
    division(task).map_or(0, |division| {
        let inputs = task.inputs.iter().zip(division.inputs);
        let views = inputs.chain([(&task.output, division.output)]);
        let sizes = views.map(|(view, by_rows)| usize::from(by_rows) * view.volume());
        sizes.max().unwrap_or(0) / division.rows
    })
}

/// The size of its largest operand.
pub(crate) fn elements(task: &Task) -> usize {
    task.inputs
        .iter()
        .map(View::volume)
        .fold(task.output.volume(), usize::max)
}

/// The tasks that must come before one, each with whether it is enough that the same rows have.
pub(crate) fn dependencies(
    tasks: &[Task],
    divisions: &[Option<Division>],
    index: usize,
) -> Vec<(usize, bool)> {
    // Whether row r of a reader's input lies within row r of a writer's output.
    let aligned = |reader: usize, slot: usize, writer: usize| match (
        &divisions[reader],
        &divisions[writer],
    ) {
        (Some(read), Some(written)) => {
            let same_rows =
                || tasks[reader].inputs[slot].strides[0] == tasks[writer].output.strides[0];
            read.inputs[slot] && written.output && read.rows == written.rows && same_rows()
        }
        _ => false,
    };
    let mut before = Vec::new();
    for (slot, input) in tasks[index].inputs.iter().enumerate() {
        if let Buffer::Result(writer) = input.buffer {
            before.push((writer, aligned(index, slot, writer)));
        }
    }
    if let variable @ Buffer::Variable(_) = tasks[index].output.buffer {
        for (reader, task) in tasks.iter().enumerate() {
            let slots = (0..task.inputs.len()).filter(|&slot| task.inputs[slot].buffer == variable);
            before.extend(slots.map(|slot| (reader, aligned(reader, slot, index))));
        }
    }
    before
}
