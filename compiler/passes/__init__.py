"""Model to model. A pass knows nodes and their roles, and nothing of the steps that made them."""
