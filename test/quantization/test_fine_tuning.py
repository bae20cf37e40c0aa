import re

from examples import fine_tune_quantized


def test_the_example_wins_back_most_of_what_rounding_lost(capsys, tmp_path):
    fine_tune_quantized.main(["--output", str(tmp_path / "digits.tj")])
    rows = re.findall(r"loss ([\d.]+), held-out accuracy ([\d.]+)%", capsys.readouterr().out)
    (exact, _), (rounded, _), (tuned, accuracy), dumped = [tuple(map(float, row)) for row in rows]
    assert tuned - exact < (rounded - exact) / 2 and rounded > 1.5 * exact
    assert accuracy > 90 and dumped == (tuned, accuracy)
