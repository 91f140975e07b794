"""Benchmarks on an object store, which count its requests and bytes."""
