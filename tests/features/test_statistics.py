import numpy as np
import pyarrow as pa

from nli_spark.features.statistics import text_statistics


def test_the_nine_values_of_a_text_and_of_an_empty_one():
    texts = pa.array([[["skipped"]], [["The", "cat", "."], ["the", "cat", "saß", "😀", "."]], []])[1:]
    np.testing.assert_array_equal(
        text_statistics(texts),
        [[2, 8, 18, 4, 18 / 8, 6, 5, 6 / 8, 5 / 8], [0, 0, 0, np.nan, np.nan, 0, 0, np.nan, np.nan]],
    )
