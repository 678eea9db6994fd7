"""Says how sure a draft is: in its header, above each setting, and in a table of candidates."""
