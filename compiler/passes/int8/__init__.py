"""int8: chooses the layers, readies them for rounding, and quantises them."""
