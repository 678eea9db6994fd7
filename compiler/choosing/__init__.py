"""`detc compare`: which of several compiled models, and at which threshold, on this machine."""
