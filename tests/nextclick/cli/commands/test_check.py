from pathlib import Path

import pytest

from nextclick.cli.main import main
from tests.support.installation import Installation


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_log_is_described(capsys):
    Path("log.csv").write_text(
        "client,sku,event,ts\n"
        "ann,hat,pv,2024-03-01 10:00\n"
        "ann,cap,cart,2024-03-01 10:30\n"
        "ann,hat,pv,2024-03-01 11:01\n"
        "bob,hat,pv,2024-03-01 10:10\n"
        "bob,,ping,2024-03-01 10:11\n"
        "bob,,pv,2024-03-01 10:12\n"
    )
    flags = ["--field", "user_id=client", "--event-aliases", "pv=view", "--ignore-events", "ping"]
    assert main(["check", "log.csv", *flags]) == 0
    mapping, reject, *rest = capsys.readouterr().out.splitlines()
    assert (
        mapping == "log.csv: event_type <- 'event', item_id <- 'sku', timestamp <- 'ts', user_id <- 'client'"
    )
    assert reject.startswith("log.csv: 1 rejected as no_item (line 7)")
    assert rest == [
        "log.csv: 1 ignored by type",
        "clicks    4, by 2 visitors on 2 items; 1 rejected",
        "time      2024-03-01 10:00:00 to 2024-03-01 11:01:00 UTC",
        "types     'view' 3, 'cart' 1",
        "sessions  3, with a median of 1 events, 90% up to 1, the longest 2; 67% have only one",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "either a LOG or a --topic"), (["a", "--topic", "b"], "either a LOG"), (["a"], "no such file")],
)
def test_a_wrong_call_gives_one_line(arguments, message, capsys):
    assert main(["check", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_topic_is_described(servers, tmp_path, capsys):
    with Installation(*servers, tmp_path) as shop:
        command = ["check", "--topic", shop.clicks, "--kafka", servers.kafka]
        shop.create_topic(shop.clicks, partitions=1)
        shop.send([b"{oops"])
        assert main(command) == 1
        assert "no usable record" in capsys.readouterr().err

        shop.send([{"userId": "ann", "products": ["hat", "cap"]}, None])
        assert main(command) == 0
    printed = capsys.readouterr().out
    assert "user_id <- 'userId'" in printed
    assert "1 rejected as bad_json (partition 0 offset 0)" in printed
    assert "clicks    2, by 1 visitors on 2 items; 2 rejected" in printed
