"""The grid, the store of runs, Ray Tune and clusters."""
