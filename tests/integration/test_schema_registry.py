"""A worker, an API server and the commands, on an Avro click topic."""

import json

from nextclick.cli.main import main
from nextclick.stack.server import free_ports
from tests.support.installation import call, fetch, probe
from tests.support.registry import record_of, running_registry

CLICK = record_of("Click", user_id="string", item_id="string")


def test_clicks_wait_for_the_registry_and_only_bad_ones_are_dead_letters(site, capsys, monkeypatch):
    def command(*arguments):
        for name, value in site.settings.items():
            monkeypatch.setenv(f"NEXTCLICK_{name.upper()}", str(value))
        return main(arguments), "".join(capsys.readouterr())

    def reasons():
        return sorted(dict(record.headers())["reason"] for record in site.records(site.dead_letters))

    with running_registry() as registry:
        lamp, rug = (registry.avro(CLICK, {"user_id": "ana", "item_id": item}) for item in ("lamp", "rug"))
        unregistered = b'\0\0\0\0\2{"user_id": "ana", "item_id": "vase"}'
        site.create_topic(site.clicks, 1)
        site.send([lamp, unregistered, lamp[:-1], rug])
        site.settings |= {"schema_registry": registry.url, "schema_registry_username": "shop"}
        site.settings["schema_registry_password"] = "hunter2"
        registry.login = "shop:another"
        site.start_worker("--port", port := free_ports(1)[0])
        site.wait_for(lambda: "refuses the login" in fetch(port, "/readyz")[1])
        asked, probes = len(registry.gets), set()
        site.wait_for(lambda: probes.add(probe(port, "/readyz")) or len(registry.gets) >= asked + 2)
        assert (probes, site.size(site.events), reasons()) == ({503}, 0, [])
        status, printed = command("check", "--topic", site.clicks)
        assert (status, len(printed.splitlines()), "refuses the login" in printed) == (1, 1, True)

        registry.login = "shop:hunter2"
        site.wait_for(lambda: site.counts()["accepted"] == 2 and probe(port, "/readyz") == 200)
        assert reasons() == [b"schema_mismatch", b"unknown_schema"]
        assert "1 rejected as unknown_schema" in command("check", "--topic", site.clicks)[1]

        registry.add({"schemaType": "JSON", "schema": "{}"})
        assert "re-sent 1 events; 1 dead letters remain" in command("dead-letters", "--resend")[1]
        site.wait_for(lambda: site.counts()["accepted"] == 3)

        # No JSON goes to the click topic.
        site.start_server(api := free_ports(1)[0])
        assert call(api, "POST", "/v1/events", b'{"user_id": "bo", "item_id": "mug"}').status == 202
        (log := site.folder / "log.csv").write_text("user_id,item_id,timestamp\nbo,pot,1772618400\n")
        assert command("send", str(log), "--end-now")[0] == 0
        site.wait_for(lambda: site.counts()["accepted"] == 5)
        assert (site.size(site.clicks), site.size(site.posted)) == (4, 2)

        assert command("forget", "bo")[0] == 0
        (erasure,) = site.records(f"{site.name}-erasures")
        ends = {topic.split("/")[0]: own for topic, own in json.loads(erasure.value())["ends"].items()}
        assert ends[site.posted] == {"0": 2}
    assert "hunter2" not in site.log()
    assert "Traceback" not in site.log()
