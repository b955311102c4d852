"""`make bench`: every benchmark in one run. Prints the tables of docs/performance.md."""

import argparse
from pathlib import Path

import commands
from timing import use_one_core

PARTS = ("peers", "layer", "noise", "shapes", "peak", "steps", "runs", "grid", "features")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the Python of the peers' environment")
    parser.add_argument("--only", nargs="+", choices=["commands", *PARTS], default=["commands", *PARTS])
    parser.add_argument("--qubits", nargs="+", type=int, default=[4, 8, 12, 14, 16, 18])
    parser.add_argument("--plot", type=Path, help="save the comparison with the peers as this image")
    options = parser.parse_args()
    if "commands" in options.only:
        commands.main()
    use_one_core()

    import circuits
    import featurizing
    import layers
    import training

    def peers() -> None:
        timings = circuits.against_peers(options.peers, options.qubits)
        if options.plot:
            circuits.plot(timings, options.plot)

    parts = (
        peers,
        lambda: layers.any_circuit(options.peers),
        lambda: layers.noise(options.peers),
        circuits.other_shapes,
        circuits.against_peak,
        training.small_steps,
        training.tuned_runs,
        training.thesis_grid,
        featurizing.main,
    )
    for name, part in zip(PARTS, parts, strict=True):
        if name in options.only:
            part()


if __name__ == "__main__":
    main()
