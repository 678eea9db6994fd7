"""Reads the comments of a spec that `init` wrote."""

from pathlib import Path


def comment_above(start, file="net.det"):
    lines = [line.strip() for line in Path(file).read_text().splitlines()]
    last = next(number for number, line in enumerate(lines) if line.startswith(start))
    first = max(number for number in range(last) if not lines[number].startswith("#"))
    return " ".join(line.removeprefix("# ") for line in lines[first + 1 : last])
