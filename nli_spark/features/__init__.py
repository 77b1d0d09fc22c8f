"""What the classifiers see of an essay."""
