//! The C functions that `luminal_cuda` expects from the linker.
//!
//! Each is defined here, and calls the library that cudarc loads at run time, so the program needs
//! no toolkit to link and no driver to start. None is reached until [`name`](super::name) has found
//! the libraries. The program does not export them, so NVIDIA's libraries still call each other.

use std::ffi::{CStr, CString, c_char, c_int, c_longlong, c_uint, c_void};

use cudarc::cublas::sys::{self as blas, cublasHandle_t, cublasOperation_t, cublasStatus_t};
use cudarc::driver::result::{DriverError, device};
use cudarc::driver::sys::{
    self as driver, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction,
    CUmodule, CUresult, CUstream,
};
use cudarc::nvrtc::sys::{self as nvrtc, nvrtcProgram, nvrtcResult};

/// Defines each function as a call of the one with that name, or with the name after `=`.
macro_rules! forward {
    ($library:ident -> $status:ty { $($name:ident($($argument:ident: $type:ty),*) $(= $target:ident)?;)* }) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $status {
                let target = forward!(@last $library, $name $($target)?);
                // SAFETY: the caller keeps the contract of the C function, which has this signature.
                unsafe { target($($argument),*) }
            }
        )*
    };
    (@last $library:ident, $name:ident) => { $library::$name };
    (@last $library:ident, $name:ident $target:ident) => { $library::$target };
}

forward!(driver -> CUresult {
    cuInit(flags: c_uint);
    cuGetErrorString(error: CUresult, text: *mut *const c_char);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxSetCurrent(context: CUcontext);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuStreamSynchronize(stream: CUstream);
    cuStreamDestroy_v2(stream: CUstream);
    cuModuleLoad(module: *mut CUmodule, path: *const c_char);
    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleUnload(module: CUmodule);
    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemAllocAsync(address: *mut CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);
    cuMemsetD8_v2(to: CUdeviceptr, byte: u8, bytes: usize);
    cuMemsetD8Async(to: CUdeviceptr, byte: u8, bytes: usize, stream: CUstream);
    cuMemcpyHtoD_v2(to: CUdeviceptr, from: *const c_void, bytes: usize);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoH_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpyDtoD_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize);
    cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuLaunchKernel(
        function: CUfunction,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
});

forward!(blas -> cublasStatus_t {
    cublasCreate_v2(handle: *mut cublasHandle_t);
    cublasDestroy_v2(handle: cublasHandle_t);
    cublasSetStream_v2(handle: cublasHandle_t, stream: blas::cudaStream_t);
    cublasSgemm_v2(
        handle: cublasHandle_t, op_a: cublasOperation_t, op_b: cublasOperation_t,
        m: c_int, n: c_int, k: c_int, alpha: *const f32,
        a: *const f32, lda: c_int,
        b: *const f32, ldb: c_int,
        beta: *const f32, c: *mut f32, ldc: c_int
    );
    cublasSgemmStridedBatched(
        handle: cublasHandle_t, op_a: cublasOperation_t, op_b: cublasOperation_t,
        m: c_int, n: c_int, k: c_int, alpha: *const f32,
        a: *const f32, lda: c_int, stride_a: c_longlong,
        b: *const f32, ldb: c_int, stride_b: c_longlong,
        beta: *const f32, c: *mut f32, ldc: c_int, stride_c: c_longlong, batch: c_int
    );
});

/// Refuses a product in f16. Graphs are compiled for f32, but an unoptimised build links that branch too.
#[unsafe(no_mangle)]
extern "C" fn cublasHgemm() -> cublasStatus_t {
    cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED
}

/// As [`cublasHgemm`].
#[unsafe(no_mangle)]
extern "C" fn cublasHgemmStridedBatched() -> cublasStatus_t {
    cublasHgemm()
}

// A driver refuses PTX from an NVRTC newer than itself. It loads a cubin by the same call, so
// `luminal_cuda` is handed that in its place.
forward!(nvrtc -> nvrtcResult {
    nvrtcDestroyProgram(program: *mut nvrtcProgram);
    nvrtcGetProgramLogSize(program: nvrtcProgram, bytes: *mut usize);
    nvrtcGetProgramLog(program: nvrtcProgram, log: *mut c_char);
    nvrtcGetPTXSize(program: nvrtcProgram, bytes: *mut usize) = nvrtcGetCUBINSize;
    nvrtcGetPTX(program: nvrtcProgram, image: *mut c_char) = nvrtcGetCUBIN;
});

/// Every kernel includes the toolkit's header for f16, of which an f32 kernel uses nothing. Without
/// that line no headers need be installed.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCreateProgram(
    program: *mut nvrtcProgram,
    text: *const c_char,
    name: *const c_char,
    header_count: c_int,
    headers: *const *const c_char,
    header_names: *const *const c_char,
) -> nvrtcResult {
    // SAFETY: the caller passes a C string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let Ok(text) = CString::new(text.replace("#include \"cuda_fp16.h\"", "")) else {
        return nvrtcResult::NVRTC_ERROR_INVALID_INPUT;
    };
    // SAFETY: NVRTC copies the text, and the other arguments are the caller's.
    unsafe {
        nvrtc::nvrtcCreateProgram(
            program,
            text.as_ptr(),
            name,
            header_count,
            headers,
            header_names,
        )
    }
}

/// The caller's options name that header's folder, and sm_75. A cubin must be for the GPU at hand.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCompileProgram(
    program: nvrtcProgram,
    _: c_int,
    _: *const *const c_char,
) -> nvrtcResult {
    let Ok([major, minor]) = capability() else {
        return nvrtcResult::NVRTC_ERROR_INVALID_OPTION;
    };
    let option = format!("--gpu-architecture=sm_{major}{minor}\0");
    // SAFETY: the program is the caller's, and the one option is a live C string.
    unsafe { nvrtc::nvrtcCompileProgram(program, 1, &option.as_ptr().cast()) }
}

/// The compute capability of the first GPU, which is the one that `luminal_cuda` uses.
fn capability() -> Result<[i32; 2], DriverError> {
    let gpu = device::get(0)?;
    // SAFETY: the device is the driver's own.
    let attribute = |attribute| unsafe { device::get_attribute(gpu, attribute) };
    Ok([
        attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    ])
}
