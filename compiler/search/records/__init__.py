"""What the search chooses among: the parts of a spec, as frozen records."""
