"""Linear classifiers on sparse features: their weights, their fitting, and their use in workers."""
