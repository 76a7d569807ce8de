"""Print the table of ratios. Arguments pick cases by part of their name."""

import sys

from . import autoencoder, batch, classic, graph, isomap, spectral  # noqa: F401 - they register their cases
from .harness import CASES, Row

_ORDER = ["isomap", "graph", "spectral", "classic", "autoencoder", "batch"]


def main(wanted):
    print(Row.HEADER)
    all_agree = True
    for case in sorted(CASES, key=lambda case: _ORDER.index(case.__module__.split(".")[-1])):
        if wanted and not any(part in case.__name__ for part in wanted):
            continue
        try:
            for row in case():
                print(row, flush=True)
                all_agree &= row.agrees
        except FileNotFoundError as error:
            print(f"Skipped {case.__name__}: {error}", file=sys.stderr)
    return 0 if all_agree else 1


sys.exit(main(sys.argv[1:]))
