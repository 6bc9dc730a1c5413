"""What users see of an installation. A release's answers are recorded, and this checkout's compared."""

import json
from urllib.parse import urlencode

from nextclick.stack.server import free_ports
from tests.support import naive
from tests.support.installation import call, metric

SETTINGS = {"partitions": 2, "top_k": 5, "ignore_events": "ping"}
SETTINGS |= {"archive_every": "200ms", "archive_retention": "36500d"}


def scored(answer):
    return {f"{entry['item_id']}: {entry['reason']}": entry["score"] for entry in answer["items"]}


def replayed(site, log):
    site.run("replay", log, "--out", "lists.jsonl")
    return [scored(json.loads(line)) for line in (site.folder / "lists.jsonl").read_text().splitlines()]


def shown_version(site):
    shown = json.loads(site.run("models", "show").stdout)
    return {name: value for name, value in shown.items() if name not in ("format", "live")}


def trained_on_archive(site):
    """Train with no Kafka, so that only the copies beside the models tell who is erased."""
    site.run("train", "--force", "--hmm-states", 2)
    shown = shown_version(site)
    return {name: shown[name] for name in ("events", "first_ms", "last_ms")}


def totals(site):
    found = json.loads(site.run("status", "--json", check=False).stdout)["redis"]
    names = ("outcomes", "rejected", "retimed", "lists", "session_summaries", "open_sessions", "live_scores")
    return {name: found[name] for name in names}


def answer_with_redis(site, port, path):
    """Retry if the server found Redis too slow, as it may on a busy machine."""
    answer = {}
    site.wait_for(lambda: answer.update(call(port, "GET", path).json()) or not answer["degraded"])
    return answer


def signals(site, items):
    """Query a server that has no model, so that its lists come from the live signals alone."""
    (port,) = free_ports(1)
    server = site.start_server(port, "--models", "no-models")
    paths = ["/v1/recommendations?user_id=stranger&k=20"]
    paths += [f"/v1/similar?{urlencode({'item_id': item, 'k': 3})}" for item in items]
    found = {
        "touches": metric(port, "nextclick_touches_total"),
        "catalog_items": metric(port, "nextclick_catalog_items"),
        "lists": {path: scored(answer_with_redis(site, port, path)) for path in paths},
    }
    site.stop(server)
    return found


def standings(lists):
    """Return what each list says of its visitor, in the order of the click topic."""
    return sorted(
        [
            *(a["source"]["partition"], a["source"]["offset"]),
            *(a["user_id"], a["model"], a["session"]["id"], *naive.standing_of(a)),
        ]
        for a in lists
    )


def sessions(site):
    found = naive.upserted(site.read(site.sessions))
    return {user: [list(summary) for summary in own] for user, own in found.items()}
