//! Owning wrappers for the CUDA driver's objects. With `nvrtc.rs` and `detect.rs`, this is all that
//! calls into CUDA.

use std::ffi::{CString, c_void};
use std::ptr;

use cudarc::driver::result::{self, DriverError, stream::StreamKind};
use cudarc::driver::sys;

use super::compile::Source;
use crate::Error;

/// An address on the device.
pub(super) type Address = sys::CUdeviceptr;

/// The pinned memory that uploads pass through. The host waits for the device only when it is full.
const STAGING_BYTES: usize = 64 << 20;

/// A handle that the driver lets any thread use, once that thread has made the context current.
#[derive(Debug)]
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: the driver API is thread-safe, graphs aside, and those are only used through `&mut`.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// The GPU's primary context, which is kept for the life of the process.
#[derive(Debug)]
pub(super) struct Context(pub Handle<sys::CUctx_st>);

/// For `map_err`: says what the driver was asked to do.
pub(super) fn failed(to: &'static str) -> impl Fn(DriverError) -> Error {
    move |error| Error::Device(format!("the GPU failed to {to}: {}", describe(error)))
}

pub(super) fn describe(error: DriverError) -> String {
    format!(
        "{} ({:?})",
        error
            .error_string()
            .map(|text| text.to_string_lossy())
            .unwrap_or_default(),
        error.0
    )
}

fn refused(bytes: usize, of: &'static str) -> impl Fn(DriverError) -> Error {
    move |error| match error.0 {
        sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::Memory {
            bytes,
            cause: format!("there is not enough {of}"),
        },
        _ => failed("allocate memory")(error),
    }
}

impl Context {
    /// Makes the context current on this thread, as every other call needs.
    pub fn enter(&self) -> Result<(), Error> {
        // SAFETY: the context is never released.
        unsafe { result::ctx::set_current(self.0.0) }.map_err(failed("enter its context"))
    }

    pub fn free_bytes(&self) -> Result<usize, Error> {
        self.enter()?;
        Ok(result::mem_get_info()
            .map_err(failed("count its memory"))?
            .0)
    }

    /// Loads a cubin, for the life of the process.
    pub fn load(&self, cubin: &[u8], name: &str) -> Result<Function, Error> {
        self.enter()?;
        let name = CString::new(name).expect("a kernel's name is an identifier");
        // SAFETY: the image is NVRTC's, and whole. The module is never unloaded.
        let function = unsafe {
            result::module::load_data(cubin.as_ptr().cast())
                .and_then(|module| result::module::get_function(module, name))
        };
        Ok(Function(Handle(function.map_err(failed("load a kernel"))?)))
    }
}

#[derive(Debug)]
pub(super) struct Function(Handle<sys::CUfunc_st>);

/// A kernel ready to launch. Whoever makes one sees to it that its operands are live memory of the
/// sizes that its text assumes, for as long as it may run.
#[derive(Clone)]
pub(super) struct Call {
    function: &'static Function,
    blocks: u32,
    threads: u32,
    operands: Vec<Address>,
}

impl Call {
    pub fn new(function: &'static Function, source: &Source, operands: Vec<Address>) -> Self {
        Self {
            function,
            blocks: source.blocks,
            threads: source.threads,
            operands,
        }
    }

    /// The driver copies the kernel's one argument from here, and does not write to it.
    fn arguments(&self) -> [*mut c_void; 1] {
        [self.operands.as_ptr().cast_mut().cast()]
    }
}

/// Memory on the device.
pub(super) struct Memory {
    context: &'static Context,
    address: Address,
    bytes: usize,
}

impl Memory {
    pub fn new(context: &'static Context, bytes: usize) -> Result<Self, Error> {
        context.enter()?;
        // SAFETY: the memory is only ever written before it is read. The driver refuses zero bytes.
        let address = unsafe { result::malloc_sync(bytes.max(1)) }
            .map_err(refused(bytes, "memory on the GPU"))?;
        Ok(Self {
            context,
            address,
            bytes,
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The address of `bytes` bytes at `offset`.
    pub fn at(&self, offset: usize, bytes: usize) -> Address {
        assert!(
            offset + bytes <= self.bytes,
            "the access lies within the allocation"
        );
        self.address + offset as Address
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.context.enter().is_ok() {
            // Freeing is not promised to wait for the work that uses the memory.
            let _ = result::ctx::synchronize();
            // SAFETY: the allocation is ours, and nothing is running.
            let _ = unsafe { result::free_sync(self.address) };
        }
    }
}

/// Launches with their dependencies, submitted as one.
pub(super) struct Graph(Handle<sys::CUgraphExec_st>, &'static Context);

impl Graph {
    /// Each call comes with the earlier ones that it waits for. The graph is built node by node, not
    /// captured, so independent kernels overlap and no rule of stream capture applies.
    pub fn new<'a>(
        context: &'static Context,
        calls: impl Iterator<Item = (Call, &'a [usize])>,
    ) -> Result<Self, Error> {
        context.enter()?;
        let mut graph = ptr::null_mut();
        // SAFETY: the pointer is to a live local.
        unsafe { sys::cuGraphCreate(&mut graph, 0) }
            .result()
            .map_err(failed("make a graph"))?;
        let build = || {
            let mut nodes: Vec<sys::CUgraphNode> = Vec::new();
            for (call, after) in calls {
                let (mut arguments, mut node) = (call.arguments(), ptr::null_mut());
                let after: Vec<_> = after.iter().map(|&index| nodes[index]).collect();
                let parameters = sys::CUDA_KERNEL_NODE_PARAMS {
                    func: call.function.0.0,
                    gridDimX: call.blocks,
                    gridDimY: 1,
                    gridDimZ: 1,
                    blockDimX: call.threads,
                    blockDimY: 1,
                    blockDimZ: 1,
                    sharedMemBytes: 0,
                    kernelParams: arguments.as_mut_ptr(),
                    extra: ptr::null_mut(),
                    kern: ptr::null_mut(),
                    ctx: ptr::null_mut(),
                };
                let first = after.first().map_or(ptr::null(), |_| after.as_ptr());
                // SAFETY: the dependencies are distinct nodes of this graph, and the arguments are copied.
                unsafe {
                    sys::cuGraphAddKernelNode_v2(&mut node, graph, first, after.len(), &parameters)
                }
                .result()?;
                nodes.push(node);
            }
            let mut executable = ptr::null_mut();
            // SAFETY: the graph is live, and the pointer is to a live local.
            unsafe { sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0) }
                .result()
                .map(|()| executable)
        };
        let executable = build();
        // SAFETY: an executable graph does not depend on the graph that it was made from.
        let _ = unsafe { result::graph::destroy(graph) };
        Ok(Self(
            Handle(executable.map_err(failed("build a graph"))?),
            context,
        ))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.1.enter().is_ok() {
            // SAFETY: the graph is ours. A launch that is in flight is left to finish.
            let _ = unsafe { result::graph::exec_destroy(self.0.0) };
        }
    }
}

/// A queue of work for the device.
pub(super) struct Stream {
    context: &'static Context,
    stream: Handle<sys::CUstream_st>,
    staging: Handle<u8>,
    /// The bytes of `staging` that queued copies may still be reading.
    staged: usize,
}

impl Stream {
    pub fn new(context: &'static Context) -> Result<Self, Error> {
        context.enter()?;
        let stream = Handle(
            result::stream::create(StreamKind::NonBlocking).map_err(failed("make a stream"))?,
        );
        let mut own = Self {
            context,
            stream,
            staging: Handle(ptr::null_mut()),
            staged: 0,
        };
        // SAFETY: the memory is only ever written before it is read.
        own.staging.0 = unsafe { result::malloc_host(STAGING_BYTES, 0) }
            .map_err(refused(STAGING_BYTES, "pinned memory"))?
            .cast();
        Ok(own)
    }

    /// Queues a copy to the device. `bytes` is not needed once this returns.
    pub fn upload(&mut self, memory: &Memory, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        self.context.enter()?;
        for (start, piece) in (offset..)
            .step_by(STAGING_BYTES)
            .zip(bytes.chunks(STAGING_BYTES))
        {
            if self.staged + piece.len() > STAGING_BYTES {
                self.wait()?;
                self.staged = 0;
            }
            // SAFETY: the range lies within the staging memory, past all that is still being read.
            let staged = unsafe {
                let staged = self.staging.0.add(self.staged);
                staged.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                std::slice::from_raw_parts(staged, piece.len())
            };
            self.staged += piece.len().next_multiple_of(256);
            // SAFETY: `at` checks the target, and the source stays unchanged until a `wait`.
            unsafe {
                result::memcpy_htod_async(memory.at(start, piece.len()), staged, self.stream.0)
            }
            .map_err(failed("take data"))?;
        }
        Ok(())
    }

    /// Waits for all that is queued, and reads the start of an allocation.
    pub fn download(&self, memory: &Memory, bytes: &mut [u8]) -> Result<(), Error> {
        self.context.enter()?;
        let source = memory.at(0, bytes.len());
        // SAFETY: `at` checks the source, and `bytes` stays borrowed until the copy has ended.
        unsafe { result::memcpy_dtoh_async(bytes, source, self.stream.0) }
            .map_err(failed("run its kernels"))?;
        self.wait()
    }

    pub fn launch(&self, call: &Call) -> Result<(), Error> {
        self.context.enter()?;
        // SAFETY: see `Call`.
        let launched = unsafe {
            result::launch_kernel(
                call.function.0.0,
                (call.blocks, 1, 1),
                (call.threads, 1, 1),
                0,
                self.stream.0,
                &mut call.arguments(),
            )
        };
        launched.map_err(failed("launch a kernel"))
    }

    pub fn launch_graph(&self, graph: &mut Graph) -> Result<(), Error> {
        self.context.enter()?;
        // SAFETY: see `Call`.
        unsafe { result::graph::launch(graph.0.0, self.stream.0) }.map_err(failed("launch a graph"))
    }

    pub fn wait(&self) -> Result<(), Error> {
        self.context.enter()?;
        // SAFETY: the stream is live.
        unsafe { result::stream::synchronize(self.stream.0) }.map_err(failed("run its kernels"))
    }

    /// The seconds that the device takes for a call that can be repeated: the least of a few runs of
    /// a graph that repeats it, which hides the cost of a launch.
    pub fn time(&self, call: &Call) -> Result<f64, Error> {
        const REPEATS: usize = 8;
        let order: [usize; REPEATS] = std::array::from_fn(|index| index);
        let calls =
            (0..REPEATS).map(|index| (call.clone(), &order[index.saturating_sub(1)..index]));
        let mut graph = Graph::new(self.context, calls)?;
        let mut least = f64::INFINITY;
        for _ in 0..3 {
            self.wait()?;
            let start = std::time::Instant::now();
            self.launch_graph(&mut graph)?;
            self.wait()?;
            least = least.min(start.elapsed().as_secs_f64());
        }
        Ok(least / REPEATS as f64)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.wait();
        // SAFETY: both are ours, and nothing is queued.
        unsafe {
            if !self.staging.0.is_null() {
                let _ = result::free_host(self.staging.0.cast());
            }
            let _ = result::stream::destroy(self.stream.0);
        }
    }
}
