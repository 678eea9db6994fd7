"""torchvision's detectors, and users' own made of its parts."""
