import numpy as np
import pyarrow as pa

from nli_spark.features.cross_entropy import indicators, known_values, text_statistics


def test_the_nine_values_of_a_text_and_of_an_empty_one():
    texts = pa.array([[["skipped"]], [["The", "cat", "."], ["the", "cat", "saß", "😀", "."]], []])[1:]
    np.testing.assert_array_equal(
        text_statistics(texts),
        [[2, 8, 18, 4, 18 / 8, 6, 5, 6 / 8, 5 / 8], [0, 0, 0, np.nan, np.nan, 0, 0, np.nan, np.nan]],
    )


def test_a_missing_or_unseen_value_is_unknown_in_every_column():
    known = known_values(["P2", None, "P1", "", "P2"])
    np.testing.assert_array_equal(indicators(["P2", "P9", None], known), [[0, 1], [np.nan] * 2, [np.nan] * 2])
    assert indicators(["P2", None], []).shape == (2, 0)
