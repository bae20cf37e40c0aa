"""Times tracejit against its peers. docs/benchmarks.md gives the method."""
