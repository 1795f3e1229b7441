"""Times sessionferry beside fast-resume and ripgrep. `scripts/benchmark --help` says how."""
