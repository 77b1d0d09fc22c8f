"""What programs and notebooks call. docs/api.md describes it."""
