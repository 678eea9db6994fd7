"""Second networks, each with a spec of its own, which run on the detections of any frontend."""
