"""Keeps the libraries' chatter from the user."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_NOISY = ("torch", "onnxscript", "onnx_ir", "huggingface_hub", "ultralytics")


@contextmanager
def quiet() -> Iterator[None]:
    """Silences their warnings, which speak of things that the user cannot change."""
    loggers = [
        logging.getLogger(name)
        for name in {*_NOISY, *logging.root.manager.loggerDict}
        if name.partition(".")[0] in _NOISY
    ]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
