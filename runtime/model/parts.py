"""A compiled model as three plain ONNX files, which fit together by their tensors' names."""

from typing import NamedTuple


class Parts(NamedTuple):
    before: bytes
    network: bytes
    after: bytes

    def by_file_name(self) -> dict[str, bytes]:
        return dict(zip(FILE_NAMES, self, strict=True))


FILE_NAMES = tuple(f"{name}.onnx" for name in Parts._fields)
