import subprocess
import sys

from nextclick.demo.shop import PRODUCTS


def test_the_demos_lists_follow_the_shopper_from_coffee_to_camping(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "nextclick", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    steps = [line.partition(" -> ")[2].split(", ") for line in done.stdout.splitlines() if " -> " in line]
    assert len(steps) == 8
    assert set(steps[3]) <= set(PRODUCTS["coffee"])
    assert set(steps[7]) <= set(PRODUCTS["camping"])
    assert "2,400 lists came back" in done.stdout
    assert list(tmp_path.iterdir()) == []
