from onnxscript import opset18 as op
from onnxscript import script


@script()
def read(rows):
    corners = rows[:, :, 0:2] * 20.0
    return op.Concat(corners, corners + 9.0, axis=2), rows[:, :, 4:6]
