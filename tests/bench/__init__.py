"""The benchmark. docs/benchmarks.md describes its workloads and its command."""
