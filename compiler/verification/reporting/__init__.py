"""The result, as data, as text and as a page."""
