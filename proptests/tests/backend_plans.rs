//! The passes earn their keep: plans are fused, reuse memory and allocate nothing as they run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use lievae::Device;
use lievae::backend::{Graph, Pass, Tensor, lie, stages::Staged};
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

fn plan(shape: &[usize], passes: &[Pass], build: impl Fn(Tensor) -> Tensor) -> Staged {
    let graph = Graph::new();
    graph.write("y", build(graph.read("x", shape)));
    graph.compile_with(passes).staged()
}

/// The kernels that a plan runs, the copy into its variable aside.
fn kernels(plan: &Staged) -> usize {
    plan.stages
        .iter()
        .map(|stage| stage.steps.len())
        .sum::<usize>()
        - 1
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
fn a_stack_of_convolutions_is_one_stage_that_stays_within_its_tiles() {
    let plan = plan(&[64, 32, 32, 3], &Pass::ALL, convolutions);
    assert_eq!(
        (plan.stages.len(), kernels(&plan), plan.arena_bytes),
        (1, 6, 0)
    );
    assert_eq!(plan.stages[0].tile, 16);
}

#[test]
fn wide_and_narrow_convolutions_get_tiles_of_their_own() {
    let plan = plan(&[256, 128, 128, 3], &Pass::ALL, convolutions);
    let tiles: Vec<_> = plan.stages.iter().map(|stage| stage.tile).collect();
    assert_eq!(tiles, [2, 16]);
}

#[test]
fn an_exponential_is_one_stage() {
    let plan = plan(&[64, 10, 10], &Pass::ALL, |x| lie::expm1(x, 5));
    assert_eq!((plan.stages.len(), plan.arena_bytes), (1, 0));
}

#[test]
fn a_chain_of_products_needs_two_buffers() {
    let plan = plan(&[64, 64], &Pass::ALL, |x| {
        (0..10).fold(x, |y, _| y.matmul(x))
    });
    assert_eq!(
        (kernels(&plan), plan.arena_bytes),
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
