"""What `verify` holds a stage to: plain OpenCV calls around the untouched network."""
