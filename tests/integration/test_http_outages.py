"""A server outlives its Redis and its Kafka, which are this test's own."""

import json
import shutil

from nextclick.stack import local_stack
from nextclick.stack.server import free_ports
from tests.support.installation import Installation, call, metric, probe

CLICK = json.dumps({"user_id": "u1", "item_id": "Tarp"}).encode()


def kill(server):
    server.process.kill()
    server.process.wait()


def test_lists_go_on_while_redis_and_kafka_are_down_and_sigterm_ends_it_cleanly(shop, tmp_path):
    shutil.copytree(shop, tmp_path, dirs_exist_ok=True)
    with local_stack() as stack, Installation(stack.kafka, stack.redis, tmp_path, partitions=1) as site:
        (port,) = free_ports(1)

        def degraded():
            reply = call(port, "GET", "/v1/recommendations?user_id=u1")
            assert reply.status == 200
            assert len(reply.json()["items"]) == 10
            return reply.json()["degraded"]

        server = site.start_server(port)
        site.wait_for(lambda: not degraded())

        kill(stack.redis_server)
        site.wait_for(degraded)
        features = call(port, "GET", "/v1/features?user_id=u1")
        assert (features.status, features.headers["Retry-After"]) == (503, "1")
        assert "Redis" in features.json()["error"]
        assert call(port, "POST", "/v1/events", CLICK).status == 202

        stack.redis_server.start()
        site.wait_for(lambda: not degraded())

        site.wait_for(lambda: not metric(port, "nextclick_api_behind"))
        kill(stack.kafka_server)
        posted = call(port, "POST", "/v1/events", CLICK)
        assert posted.status == 503
        assert "Kafka" in posted.json()["error"]
        site.wait_for(lambda: not degraded())
        site.wait_for(lambda: metric(port, "nextclick_api_behind"))
        assert [probe(port, path) for path in ("/healthz", "/readyz")] == [200, 200]

        server.terminate()
        assert server.wait(60) == 0
        assert "Traceback" not in site.log()
