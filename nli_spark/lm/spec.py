"""Which model to estimate."""

from dataclasses import dataclass

from nli_spark.errors import SettingsError
from nli_spark.settings.lm import MAX_ORDER, Smoothing


@dataclass(frozen=True)
class ModelSpec:
    order: int
    smoothing: Smoothing
    prune: tuple[int, ...] = ()  # as `lmplz --prune` takes it
    vocabulary: int | None = None  # words past this many, by frequency, are counted as <unk>

    def __post_init__(self) -> None:
        if not 1 <= self.order <= MAX_ORDER:
            raise SettingsError(f"A model's order is {self.order}. Give one from 1 to {MAX_ORDER}.")
        typed = " ".join(map(str, self.prune))
        if len(self.prune) > self.order:
            raise SettingsError(
                f"The pruning thresholds '{typed}' are for {len(self.prune)} orders, and the model has "
                f"{self.order}. Give fewer thresholds, or a higher order."
            )
        if list(self.prune) != sorted(self.prune):
            raise SettingsError(
                f"The pruning thresholds '{typed}' fall, which would keep n-grams and drop their parts. "
                "Give each order at least the threshold of the one before, as in 0 0 1."
            )

    def threshold(self, order: int) -> int:
        """N-grams of this order are dropped if they occur at most this often."""
        return self.prune[min(order, len(self.prune)) - 1] if self.prune else 0
