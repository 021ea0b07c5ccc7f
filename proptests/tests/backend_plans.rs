//! The passes earn their keep: plans are fused, reuse memory and allocate nothing as they run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use lievae::Device;
use lievae::backend::op::MAX_FORMULA_OPERATORS;
use lievae::backend::plan::Kernel;
use lievae::backend::{Graph, Pass, Plan, Tensor, lie};
use lievae::selfcheck::{execute, uniform};
use lievae_proptests::on_threads;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work, and the counter itself never allocates.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn plan(shape: &[usize], passes: &[Pass], build: impl Fn(Tensor) -> Tensor) -> Plan {
    let graph = Graph::new();
    graph.write("y", build(graph.read("x", shape)));
    graph.compile_with(passes)
}

/// The tasks of a plan, the copy into its variable aside.
fn kernels(plan: &Plan) -> usize {
    plan.tasks.len() - 1
}

fn convolutions<'g>(images: Tensor<'g>) -> Tensor<'g> {
    let layer = |x: Tensor<'g>, k| {
        let weights = x.graph().read(&format!("w{k}"), &[16, x.size(3), 4, 4]);
        (x.conv(weights) + x.graph().read(&format!("b{k}"), &[16])).relu()
    };
    (0..3).fold(images, layer)
}

#[test]
fn each_pass_removes_what_it_is_for() {
    let counts = [0, 1, 2, 3, 4].map(|passes| {
        kernels(&plan(&[8], &Pass::ALL[..passes], |x| {
            x.ln();
            ((x * 1.0).exp() + x.exp()).relu()
        }))
    });
    // The logarithm goes, then the one and its product, then an exponential; the rest is one kernel.
    assert_eq!(counts, [7, 6, 4, 3, 1]);
}

#[test]
fn constants_are_folded_and_ones_are_dropped() {
    let simplified = |build: fn(Tensor) -> Tensor| kernels(&plan(&[8], &Pass::ALL[..2], build));
    // What is left is one constant and the sum.
    assert_eq!(simplified(|x| x + -x.filled(2.0)), 2);
    assert_eq!(simplified(|x| x + x.filled(2.0) * x.filled(3.0)), 2);
    assert_eq!(
        simplified(|x| x + x.graph().fill(&[2, 4], 2.0).transpose().reshape(&[8])),
        2
    );
    assert_eq!(simplified(|x| x.filled(1.0) * x.exp()), 1);
}

#[test]
fn a_formula_is_cut_at_its_largest_size() {
    for (operators, formulas) in [(MAX_FORMULA_OPERATORS, 1), (MAX_FORMULA_OPERATORS + 1, 2)] {
        let plan = plan(&[8], &Pass::ALL, |x| {
            (0..operators).fold(x, |y, _| y.sigmoid())
        });
        assert_eq!(kernels(&plan), formulas);
    }
}

#[test]
fn products_take_and_give_transposes_without_a_copy() {
    let count = |build: fn(Tensor) -> Tensor| kernels(&plan(&[8, 8], &Pass::ALL, build));
    assert_eq!(count(|x| x.transpose().matmul(x)), 1);
    assert_eq!(count(|x| x.matmul(x).transpose().reshape(&[64])), 1);
    // A product that is needed both ways is still computed once.
    let both_ways = count(|x| {
        let product = x.matmul(x);
        product + product.transpose()
    });
    assert_eq!(both_ways, 2);
}

#[test]
fn a_variable_that_is_updated_counts_as_read() {
    let graph = Graph::new();
    let next = graph.read("x", &[8]).exp();
    graph.write("x", next);
    graph.write("y", next);
    let variables = graph.compile().variables;
    let read = variables.iter().filter(|variable| variable.read);
    assert!(read.map(|variable| &variable.name).eq(["x"]));
}

#[test]
fn a_stack_of_convolutions_is_one_stage_that_stays_within_its_tiles() {
    let plan = plan(&[64, 32, 32, 3], &Pass::ALL, convolutions).staged();
    assert_eq!((plan.stages.len(), plan.arena_bytes), (1, 0));
    assert_eq!(plan.stages[0].steps.len(), 6);
    assert_eq!(plan.stages[0].tile, 16);
    // At most two values are alive at once, and the largest has 16×16 pixels of 16 channels.
    assert!(plan.stages[0].tile_bytes <= 2 * 16 * (16 * 16 * 16) * size_of::<f32>());
}

#[test]
fn a_tile_is_sized_by_the_rows_that_go_through_it() {
    let tile = |shape: &[usize], build: fn(Tensor) -> Tensor| {
        plan(shape, &Pass::ALL, build).staged().stages[0].tile
    };
    // Little work is not divided, and a row that fills the cache goes alone.
    assert_eq!(tile(&[64, 8], |x| x.exp()), 64);
    assert_eq!(tile(&[64, 200, 200], |x| x.exp()), 1);
    // Heavy weights do not make small images wide.
    assert_eq!(
        tile(&[64, 4, 4, 512], |x| x
            .conv(x.graph().read("w", &[512, 512, 4, 4]))),
        16
    );
}

/// The kernels of the first stage.
fn first_stage(shape: &[usize], build: fn(Tensor) -> Tensor) -> Vec<Kernel> {
    let steps = plan(shape, &Pass::ALL, build)
        .staged()
        .stages
        .remove(0)
        .steps;
    steps.into_iter().map(|step| step.kernel).collect()
}

#[test]
fn indexing_within_rows_and_small_sums_over_rows_join_their_operands_stage() {
    use Kernel::{Map, Reduce, Take};
    let taken = first_stage(&[64, 1000], |x| x.exp().take(1, 0..500));
    assert!(matches!(taken[..], [Map(_), Take(_), ..]), "{taken:?}");
    let summed = first_stage(&[64, 1000], |x| x.exp().sum(0..1));
    assert!(matches!(summed[..], [Map(_), Reduce(..)]), "{summed:?}");
    // Each tile would need its own copy of a large sum.
    let large = first_stage(&[64, 100_000], |x| x.exp().sum(0..1));
    assert!(matches!(large[..], [Map(_)]), "{large:?}");
}

#[test]
fn each_gradient_of_weights_is_summed_while_its_operands_are_in_the_cache() {
    let kernels = first_stage(&[64, 32, 32, 3], |images| {
        let graph = images.graph();
        let shapes = [[16, 3, 4, 4], [16, 16, 4, 4]];
        let weights = [0, 1, 2].map(|k| graph.read(&format!("w{k}"), &shapes[k.min(1)]));
        let features = weights.iter().fold(images, |x, &w| x.conv(w).relu());
        let gradients = features.gradients(&weights);
        graph.write("last", gradients[2]);
        graph.write("middle", gradients[1]);
        gradients[0]
    });
    let backward = kernels.iter().filter_map(|kernel| match kernel {
        Kernel::ConvWeights => Some("weights"),
        Kernel::ConvTranspose => Some("images"),
        _ => None,
    });
    assert_eq!(
        Vec::from_iter(backward),
        ["weights", "images", "weights", "images", "weights"]
    );
}

#[test]
fn wide_and_narrow_convolutions_get_tiles_of_their_own() {
    let plan = plan(&[256, 128, 128, 3], &Pass::ALL, convolutions).staged();
    let tiles: Vec<_> = plan.stages.iter().map(|stage| stage.tile).collect();
    assert_eq!(tiles, [2, 16]);
}

#[test]
fn an_exponential_is_one_stage() {
    let plan = plan(&[64, 10, 10], &Pass::ALL, |x| lie::expm1(x, 5)).staged();
    assert_eq!((plan.stages.len(), plan.arena_bytes), (1, 0));
}

#[test]
fn a_chain_of_products_needs_two_buffers() {
    let plan = plan(&[64, 64], &Pass::ALL, |x| {
        (0..10).fold(x, |y, _| y.matmul(x))
    });
    assert_eq!(
        (kernels(&plan), plan.staged().arena_bytes),
        (10, 2 * 64 * 64 * size_of::<f32>())
    );
}

#[test]
fn a_step_of_descent_allocates_nothing_once_warm() {
    let graph = Graph::new();
    let (x, dense) = (
        graph.read("x", &[32, 32, 32, 3]),
        graph.read("dense", &[256, 100]),
    );
    let algebra = convolutions(x)
        .flatten()
        .matmul(dense)
        .reshape(&[32, 10, 10]);
    let loss = lie::expm1(algebra.sigmoid(), 5).log_softmax(2).mean_all();
    let gradients = loss.gradients(&[x, dense]);
    graph.write("x", x - 1e-9 * gradients[0]);
    graph.write("dense", dense - 1e-9 * gradients[1]);
    let plan = graph.compile();
    let variables = plan
        .variables
        .iter()
        .map(|v| (v.name.clone(), uniform(&v.name, 0, &v.shape)));
    let variables = variables.collect();

    // On one thread, that thread's count is the whole count.
    let allocations = |runs| {
        on_threads(1, || {
            let before = ALLOCATIONS.get();
            execute(&plan, Device::default(), &variables, runs).unwrap();
            ALLOCATIONS.get() - before
        })
    };
    // What a process allocates only once is not to be counted for either.
    assert!(allocations(1) > 0);
    assert_eq!(allocations(2), allocations(6));
}
