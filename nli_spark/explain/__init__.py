"""Why a model answers as it does: the evidence in one essay, and what each L1 overuses and underuses."""
