"""What a caller may ask of any runner."""

from dataclasses import dataclass

from detc.runtime.system.files import PathLike


@dataclass(frozen=True)
class Options:
    threads: int = 0
    """For a CPU runtime. 0 gives it the cores that the process may use."""
    lanes: int = 1
    """How many threads may be inside a CPU runner at once. They share its `threads`."""
    tf32: bool = False
    device: int = 0
    live_rows_only: bool = False
    """Whether pasted masks past the count may be missing or stale, to spare a GPU their copy."""
    simulate: bool = False
    """Whether an NPU's simulator stands in for the device."""
    python: PathLike | None = None
    """The interpreter that has Rockchip's toolkit."""
