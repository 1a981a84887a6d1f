"""What the benchmarks share: percentiles and tables."""

import numpy as np
from tabulate import tabulate


def percentiles(times):
    """Return p50, p99 and max."""
    return np.percentile(times, [50, 99, 100])


def print_table(title, headers, rows):
    """Print a Markdown table, with numbers to three significant digits."""
    cells = [[_rounded(cell) for cell in row] for row in rows]
    table = tabulate(cells, headers, tablefmt="github", disable_numparse=True)
    print(f"\n## {title}\n\n{table}", flush=True)


def _rounded(cell):
    return f"{float(f'{cell:.3g}'):,.10g}" if isinstance(cell, float) else cell
