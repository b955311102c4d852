"""The protocols, the loop, optimisers, baselines and metrics."""
