"""How detections are paired and measured, and how far apart they may be."""
