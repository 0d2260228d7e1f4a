"""Speed and memory. docs/performance.md holds the results."""
