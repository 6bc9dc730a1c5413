import redis

from nextclick.stack.server import free_ports
from tests.support.failover import replicated
from tests.support.installation import Installation, call


def test_a_failing_console_poll_leaves_lists_personal(servers, tmp_path):
    with replicated() as pair, Installation(servers.kafka, pair.url, tmp_path, partitions=1) as site:
        site.start_server(port := free_ports(1)[0])
        site.wait_for(lambda: not call(port, "GET", "/v1/recommendations?user_id=u").json()["degraded"])
        redis.Redis.from_url(pair.url).execute_command("ACL", "SETUSER", "default", "-hgetall")
        assert call(port, "GET", "/console/status").status == 503
        assert not call(port, "GET", "/v1/recommendations?user_id=u").json()["degraded"]


def test_an_event_that_is_too_large_for_its_topic_is_no_outage(site):
    site.create_topic(site.posted, 1, max_message_bytes="2000")
    site.start_server(port := free_ports(1)[0])
    reply = call(
        port, "POST", "/v1/events", b'{"user_id": "u", "item_id": "a", "note": "%b"}' % (b"x" * 5000)
    )
    assert (reply.status, "max.message.bytes" in reply.json()["error"]) == (413, True)
