//! A compiled graph on a thread of its own.
//!
//! Luminal's graphs cannot pass between threads, and `luminal_cuda` reports every failure by a
//! panic. The thread contains both.

use std::any::Any;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use luminal::op::get_vec_from_tensor_owned;
use luminal::prelude::Tensor;
use luminal_cuda::CudaCompiler;

use super::decompose::{Decomposed, decompose};
use crate::{Error, Plan};

type Arrays = Vec<Vec<f32>>;
type Thread = JoinHandle<Result<(), Error>>;

pub(super) struct Worker {
    /// `None` once the thread has ended. It ends when the sender is dropped.
    thread: Option<(Sender<Arrays>, Thread)>,
    outputs: Receiver<Arrays>,
}

impl Worker {
    /// Returns once the plan is compiled.
    pub fn start(plan: Arc<Plan>) -> Result<Self, Error> {
        let ((inputs, requests), (replies, outputs)) = (channel(), channel());
        let thread = thread::Builder::new()
            .name("luminal-cuda".into())
            .spawn(move || serve(&plan, requests, replies))
            .map_err(|cause| Error::Device(format!("cannot start a thread: {cause}")))?;
        let mut worker = Self {
            thread: Some((inputs, thread)),
            outputs,
        };
        worker.reply()?;
        Ok(worker)
    }

    /// The values of the plan's targets, from those of its sources.
    pub fn run(&mut self, inputs: Arrays) -> Result<Arrays, Error> {
        if let Some((sender, _)) = &self.thread {
            // If the thread has ended, the missing reply says why.
            let _ = sender.send(inputs);
        }
        self.reply()
    }

    fn reply(&mut self) -> Result<Arrays, Error> {
        self.outputs.recv().or_else(|_| {
            self.stop()?;
            Err(Error::Device(
                "this plan has already failed in luminal_cuda".into(),
            ))
        })
    }

    fn stop(&mut self) -> Result<(), Error> {
        let Some((sender, thread)) = self.thread.take() else {
            return Ok(());
        };
        drop(sender);
        thread.join().map_err(explain)?
    }
}

impl Drop for Worker {
    /// Waits, so that the graph frees its memory while the driver is still loaded.
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

/// Sends an empty reply when the plan is compiled, and then one for each request.
fn serve(plan: &Plan, requests: Receiver<Arrays>, replies: Sender<Arrays>) -> Result<(), Error> {
    let Decomposed {
        mut graph,
        inputs,
        mut outputs,
    } = decompose(plan)?;
    graph.retrieve_tensors(&outputs);
    // The compiled operators point into the graph, so it must not move from here on.
    // `GenericCompiler` is left out, since it can lose a transpose.
    graph.compile(CudaCompiler::<f32>::default(), Vec::from_iter(&mut outputs));
    let _ = replies.send(Vec::new());
    for values in requests {
        for (&node, value) in inputs.iter().zip(values) {
            graph.set_tensor(node, 0, Tensor::new(value));
        }
        graph.execute();
        // An output that stayed in the graph would not be computed again.
        let remove = |&node| {
            let mut output = graph.get_tensor(node, 0).expect("outputs are kept");
            std::mem::take(get_vec_from_tensor_owned(&mut output))
        };
        let _ = replies.send(outputs.iter().map(remove).collect());
    }
    Ok(())
}

fn explain(panic: Box<dyn Any + Send>) -> Error {
    let text = (panic.downcast_ref::<String>().map(String::as_str))
        .or_else(|| panic.downcast_ref::<&str>().copied())
        .unwrap_or("it gave no reason");
    let refusals = ["CUDA_ERROR_OUT_OF_MEMORY", "CUBLAS_STATUS_ALLOC_FAILED"];
    Error::Device(if refusals.iter().any(|code| text.contains(code)) {
        "luminal_cuda ran out of GPU memory; use a smaller batch or model, or --device cuda".into()
    } else {
        format!("luminal_cuda failed: {text}")
    })
}
