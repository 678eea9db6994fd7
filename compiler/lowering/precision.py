"""Which type each node of the learned layers computes in, under `precision = fp16`."""

from detc.compiler.graph import FLOAT, FLOAT16, Value

_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# Sums of many values, and what feeds them, overflow or lose their small terms in fp16.
_STATISTICS = {
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization", "LpNormalization"),
    *("ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare", "GlobalAveragePool"),
    *("Exp", "Log", "LogSoftmax", "Pow", "Reciprocal", "Softmax", "Sqrt"),
}


def assign_types(op_type: str, operands: list[Value | None]) -> list[Value | None]:
    """Products are fp16 and statistics fp32. Any other op follows its widest computed input."""
    # Only Resize's first input is data: its scales are always fp32.
    data = operands[:1] if op_type == "Resize" else operands
    floats = [value for value in data if value is not None and value.dtype in (FLOAT, FLOAT16)]
    computed = [value for value in floats if value.constant is None]
    if not computed:
        return operands
    wide = op_type in _STATISTICS or any(value.dtype == FLOAT for value in computed)
    dtype = FLOAT if wide and op_type not in _PRODUCTS else FLOAT16
    return [
        value.to(dtype) if value is not None and value in floats else value for value in operands
    ]
