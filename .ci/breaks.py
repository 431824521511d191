#!/usr/bin/env python3
"""breaks.py APIDIFF OLD NEW prints the changes between two records that could break a program.

apidiff does not follow a type that has moved to another package and left an alias, and calls it
changed. Such a type is compared, field by field and method by method, with what it has become.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

APIDIFF, OLD, NEW = sys.argv[1:]
MODULE = zipfile.ZipFile(OLD).read("module").decode()


def incompatible(old: str, new: str) -> list[str]:
    return subprocess.run([APIDIFF, "-m", "-incompatible", old, new], check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def between(package: str, home: str) -> list[str]:
    """Compares an old package with another, new one, as if that had its path."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, side)) for side in ("old", "new")]
        for path, record, source in zip(paths, (OLD, NEW), (package, home), strict=True):
            with zipfile.ZipFile(path, "w") as alone:
                alone.writestr("module", MODULE)
                alone.writestr(f"{MODULE}/{package}.x", zipfile.ZipFile(record).read(f"{MODULE}/{source}.x"))
        return incompatible(*paths)


lines = incompatible(OLD, NEW)
moves = {line: m.groups() for line in lines if (m := re.fullmatch(rf"- \./(\S+)\.(\w+): changed from \2 to {MODULE}/(\S+)\.\2", line))}
for line in lines:
    same_signature = re.fullmatch(r"- \./(\S+)\.\w+: changed from (.*) to \2", line)
    if line in moves:
        package, name, home = moves[line]
        sys.stdout.writelines(change + "\n" for change in between(package, home) if re.search(rf"\b{name}\b", change.split(":")[0]))
    elif not (same_signature and any(package == same_signature[1] and name in same_signature[2] for package, name, _ in moves.values())):
        print(line)
