"""The benchmarks behind `rollpack bench`."""
