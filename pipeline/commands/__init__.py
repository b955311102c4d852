"""The `qtl` command, with a file for each group of its commands."""
