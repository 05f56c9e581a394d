"""The `paper` preset, at a size for a test."""

import pytest

from support import losses_in

pytestmark = pytest.mark.usefixtures("one_device")


@pytest.mark.long
def test_the_papers_recipe_learns_from_random_weights(drawn, cli, tmp_path):
    """LARS, two views, chunks, 2048 features and bfloat16, and then SGD with L1."""
    smaller = ("--backbone", "tiny", "--image-size", 16, "--chunk-size", 30, "--crop-size", 24)
    options = ("--preset", "paper", "--pretrain-epochs", 80, "--finetune-epochs", 5)
    options += ("--precision", "bfloat16")
    result = cli.json("train", "--data", drawn, "--out", tmp_path, *smaller, *options)
    assert "capped at the 60 training rows, from 4096" in cli.stderr
    assert (result["batch_size"], result["steps"]) == (60, 85)
    first, *_, last = (line["loss"] for line in losses_in(tmp_path)[:8])
    assert last < first - 5
    assert result["mae"] < 0.7 * result["baseline_mae"]
