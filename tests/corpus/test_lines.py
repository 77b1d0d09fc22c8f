from hypothesis import given, strategies

from nli_spark.corpus.lines import splits
from nli_spark.storage.location import Location


@given(
    text=strategies.text("aé\n", min_size=1, max_size=30),
    split_bytes=strategies.integers(1, 12),
    block_bytes=strategies.integers(1, 12),
)
def test_each_line_is_read_once_wherever_a_file_is_split(tmp_path_factory, text, split_bytes, block_bytes):
    file = Location.parse(tmp_path_factory.mktemp("lines")) / "text.txt"
    file.write_bytes(text.encode())
    blocks = [
        block.lines for split in splits([file.stat()], split_bytes) for block in split.blocks(block_bytes)
    ]
    assert all(lines.endswith(b"\n") for lines in blocks)
    assert b"".join(blocks).decode() == text.removesuffix("\n") + "\n"
