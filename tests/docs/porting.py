"""Writes the tables of names into docs/porting.md. Run it as: python -m tests.docs.porting"""

import re

from garage_lite.core.other_libraries import LIBRARIES
from tests.docs.helpers import ROOT

PAGE = ROOT / "docs/porting.md"
_MARKED = re.compile(r"(<!-- names of (\S+) -->\n).*?(<!-- end of names -->)", re.DOTALL)


def with_current_tables(page):
    return _MARKED.sub(lambda match: f"{match[1]}\n{_tables(match[2])}{match[3]}", page)


def _tables(title):
    library = LIBRARIES[title]
    kinds = {"class or function": library.classes, "setting": library.settings}
    return "".join(_table(kind, rows) for kind, rows in kinds.items() if rows)


def _table(kind, rows):
    lines = [f"| {kind} | here | note |", "|---|---|---|"]
    for row in rows:
        owners = f" (on {_code(row.of)})" if row.of else ""
        lines.append(f"| {_code(row.theirs)}{owners} | {_code(row.ours)} | {row.note} |")
    return "\n".join(lines) + "\n\n"


def _code(names):
    return ", ".join(f"`{name}`" for name in names.split())


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text("utf-8")), "utf-8")
