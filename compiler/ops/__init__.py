"""The arithmetic of the steps, as fixed-shape graphs.

In the shapes, B is the batch. A filter never changes a shape: it gives a row the score `DEAD`.
"""
