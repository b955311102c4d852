"""`python -m qtlbench.pipeline` is `qtl`."""

from qtlbench.pipeline.commands.cli import main

main()
