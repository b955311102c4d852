"""Study files, presets and the `qtl` command."""
