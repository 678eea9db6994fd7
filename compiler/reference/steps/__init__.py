"""What the references share: a spec's steps, done with the calls of torch, OpenCV and Pillow."""
