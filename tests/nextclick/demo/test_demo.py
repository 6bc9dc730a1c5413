import json
import re
import signal
import subprocess
import sys
import time

from nextclick.demo.shop import PRODUCTS
from tests.support.installation import PATIENCE_S, fetch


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
    assert "Serving the console at http://127.0.0.1:" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_demo_that_stays_serves_the_shop_and_a_trickle_until_interrupted(tmp_path):
    command = [sys.executable, "-m", "nextclick", "demo", "--stay"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            invitation = next(line for line in demo.stdout if line.startswith("Open "))
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", invitation)[1])
            assert "Playground" in fetch(port, "/")[1]
            products = json.loads(fetch(port, "/console/products")[1])
            assert {"item_id": "Tamper", "title": "Tamper", "categories": ["coffee"]} in products
            deadline = time.monotonic() + PATIENCE_S
            while json.loads(fetch(port, "/console/status")[1])["outcomes"]["accepted"] <= 2400 + 8:
                assert time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            demo.send_signal(signal.SIGINT)
        assert "Kafka and Redis are stopped" in demo.stdout.read()
    assert demo.returncode == 0
