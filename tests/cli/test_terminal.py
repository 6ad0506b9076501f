import io

import pytest

from mcalloc.cli.terminal import say

TEXT = "−1.5% ± 0.2 ≤ γ × Σ, Schäfer, Łódź"


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("utf-8", TEXT),
        ("cp1252", "-1.5% ± 0.2 <= gamma × Sigma, Schäfer, ?ódz"),
        ("ascii", "-1.5% +/- 0.2 <= gamma x Sigma, Schafer, ?odz"),
    ],
)
def test_signs_stay_readable_in_any_encoding(encoding, expected):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    say(TEXT, stream)
    assert stream.buffer.getvalue().decode(encoding) == expected + "\n"
