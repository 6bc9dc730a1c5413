from nextclick.runtime.topics import topic_configs
from nextclick.settings import load_settings

HOUR_MS = 3_600_000


def test_records_outlive_their_retention_by_a_day_at_most():
    settings = load_settings({})
    configs = topic_configs(settings)
    days = {
        topic: (configs[topic]["retention.ms"] + configs[topic]["segment.ms"]) / (24 * HOUR_MS)
        for topic in (settings.events, settings.signals)
    }
    assert days == {"nextclick-events": 32, "nextclick-signals": 8}
    outputs = ("clicks", "recommendations", "sessions", "dead-letters")
    assert {configs[topic]["segment.ms"] for topic in outputs} == {24 * HOUR_MS}
