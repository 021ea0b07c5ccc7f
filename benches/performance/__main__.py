"""Measures the tables of docs/performance.md, and writes them into it.

    python -m benches.performance [TABLE...]

It needs the wheel of reference/python and the packages of benches/requirements.txt.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from . import build, commands, reference, steps, trainings
from .harness import ROOT, Bench

PAGE = ROOT / "docs" / "performance.md"
TABLES = steps.TABLES | trainings.TABLES | commands.TABLES | reference.TABLES | build.TABLES


def replace(page: str, name: str, table: str) -> str:
    """The page, with `table` in place of the one under the comment that names it."""
    place = re.compile(rf"(<!-- {re.escape(name)} -->\n)(?:\|.*\n)*")
    page, count = place.subn(lambda found: found[1] + table, page)
    if count != 1:
        sys.exit(f"{PAGE} needs exactly one line <!-- {name} -->")
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; by default all")
    parser.add_argument("--lievae", type=Path, help="time this program, and do not build one")
    parser.add_argument("--scratch", type=Path, help="keep the made-up inputs in this folder")
    args = parser.parse_args()
    if unknown := set(args.tables) - set(TABLES):
        parser.error(f"no table is named {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(args.lievae, args.scratch or Path(temporary))
        for name in args.tables or TABLES:
            lines: list[str] = []
            for row in TABLES[name](bench):
                new = "| " + " | ".join(row) + " |\n"
                lines += [new] if lines else [new, "|---" * len(row) + "|\n"]
                print(new, end="", flush=True)
            PAGE.write_text(replace(PAGE.read_text("utf-8"), name, "".join(lines)), "utf-8")


main()
