"""`python -m qtlbench.pipeline` is `qtl`."""

from qtlbench.pipeline.cli import main

main()
