import redis

from benchmarks.failover import replicated
from benchmarks.rig import Installation, call
from nextclick.stack.server import free_ports


def test_a_failing_console_poll_leaves_lists_personal(servers, tmp_path):
    with replicated() as pair, Installation(servers.kafka, pair.url, tmp_path, partitions=1) as site:
        site.start_server(port := free_ports(1)[0])
        site.wait_for(lambda: not call(port, "GET", "/v1/recommendations?user_id=u").json()["degraded"])
        redis.Redis.from_url(pair.url).execute_command("ACL", "SETUSER", "default", "-hgetall")
        assert call(port, "GET", "/console/status").status == 503
        assert not call(port, "GET", "/v1/recommendations?user_id=u").json()["degraded"]
