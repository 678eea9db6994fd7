"""Specs that ship with detc: the COCO models, and a demo that works offline."""
