"""A spec and its loaded model to a `Plan`, in which nothing is left to a default."""
