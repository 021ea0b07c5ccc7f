"""The timings of docs/performance.md."""
