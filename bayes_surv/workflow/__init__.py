"""What needs many fits: analysis files, comparisons, studies and sensitivity analyses."""
