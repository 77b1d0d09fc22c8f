"""The default system: linear models of several views of the raw text, combined on left-out scores."""
