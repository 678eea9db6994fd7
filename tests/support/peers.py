"""Holds a compiled model's detections to another library's, with none of `verify`'s code."""

import numpy as np


def same_rows(found, boxes, scores, labels):
    """Within fp32's tolerances. Gives our row for each of theirs."""
    boxes, scores, labels = map(np.asarray, (boxes, scores, labels))
    assert len(found) == len(scores) > 0
    cost = abs(boxes[:, None] - found.boxes).sum(2) + 100 * abs(scores[:, None] - found.scores)
    rows = (cost + 1e6 * (labels[:, None] != found.labels)).argmin(1)
    assert len(set(rows)) == len(rows) and (found.labels[rows] == labels).all()
    np.testing.assert_allclose(found.boxes[rows], boxes, rtol=0, atol=0.05)
    np.testing.assert_allclose(found.scores[rows], scores, rtol=0, atol=1e-4)
    return rows
