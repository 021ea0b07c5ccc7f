"""The reference library's timings. Importing this before NumPy holds the process to one core."""

import os

for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # where set, they slow SciPy down
    os.environ.pop(pinned, None)
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ.update(
    JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1", XLA_FLAGS="--xla_cpu_multi_thread_eigen=false"
)
if hasattr(os, "sched_setaffinity"):  # XLA sizes its thread pools by the cores it may use
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
