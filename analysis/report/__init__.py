"""Words, tables, figures, the page and LaTeX. It computes no statistic."""
