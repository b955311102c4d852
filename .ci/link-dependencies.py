"""Link into an empty environment what qtlbench requires, without its extras, from this Python's own.

It saves unpacking 8 GB again. A package that only the tests need stays out, so a missing requirement shows.
"""

import sys
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

site = Path(sys.argv[1])
wanted, seen = [("qtlbench", "")], set()
while wanted:
    name, extra = wanted.pop()
    package = distribution(name)
    if (package.name, extra) in seen:
        continue
    seen.add((package.name, extra))
    for needed in map(Requirement, package.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": extra}):
            wanted += [(needed.name, one) for one in ("", *needed.extras)]
    if name != "qtlbench":
        for entry in {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}:
            if not (site / entry).exists():
                (site / entry).symlink_to(package.locate_file(entry))
