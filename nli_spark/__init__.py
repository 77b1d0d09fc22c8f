"""Native language identification on Spark."""

__version__ = "0.1.0"
