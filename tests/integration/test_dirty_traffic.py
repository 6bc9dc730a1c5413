import time

from tests.support import naive
from tests.support.traffic import START_MS, awkward_clicks

DAY_MS = 86_400_000


def click(user, item="i", **fields):
    return {"user_id": user, "item_id": item, "timestamp": START_MS} | fields


def lists_by_visitor(site):
    visitors = {}
    for answer in sorted(site.read(site.lists), key=lambda answer: answer["seq"]):
        visitors.setdefault(answer["user_id"], []).append(answer)
    return visitors


def test_each_kind_of_bad_record_has_its_counted_outcome(site):
    rejected = {
        "bad_json": [b'{"user_id": "u', b"\x00\x01"],
        "bad_utf8": [b'{"user_id":"\xff","item_id":"i"}'],
        "empty": [None, b""],
        "not_an_object": [b"null", b"7"],
        "no_user": [{"item_id": "i"}, click(None), click("")],
        "no_item": [{"user_id": "u"}],
        "bad_id": [click("u" * 5000), click(True)],
        "bad_time": [click("u", timestamp="soon")],
        "too_deep": [b'{"a":' * 50_000 + b"1" + b"}" * 50_000],
        "too_large": [click("u", padding="x" * 3_000_000)],
    }
    odd_ids = ["😀", "a:{0}/b", "{", "}{", 'say "hi"', "back\\slash", "007"]
    accepted = [
        *(click(user, user) for user in odd_ids),
        *(click(123), click(123.0), click("123"), click(2**64 - 1)),
        *(click("times", timestamp=at) for at in (START_MS // 1000, START_MS * 1000, "2023-11-14T22:13:20Z")),
        *(click("future", timestamp=START_MS * 5), click("1970", timestamp=0)),
        *(click("twice", event_id="e"), click("late"), click("late", timestamp=START_MS - 3 * DAY_MS)),
    ]
    others = [click("twice", event_id="e"), click("u", event_type=" Ping ")]
    site.settings["ignore_events"] = "ping"
    site.create_topic(site.clicks, 1, max_message_bytes="5000000")
    before_ms = time.time() * 1000
    records = [value for values in rejected.values() for value in values] + accepted + others
    site.send(records, message_max_bytes=5_000_000)
    site.start_worker()
    site.wait_for(lambda: site.counts().total() >= len(records) + 1)

    expected = {f"rejected:{reason}": len(values) for reason, values in rejected.items()}
    assert site.counts() == expected | {"accepted": len(accepted), "duplicate": 1, "ignored": 1, "retimed": 1}
    assert max(len(letter.value() or b"") for letter in site.records(site.dead_letters)) > 3_000_000
    last = {user: answers[-1] for user, answers in lists_by_visitor(site).items()}
    assert {user: answer["session"]["events"] for user, answer in last.items()} == {
        **dict.fromkeys([*odd_ids, str(2**64 - 1), "future", "1970", "twice", "late"], 1),
        **{"123": 3, "times": 3},
    }
    assert before_ms < last["future"]["timestamp"] < time.time() * 1000
    assert [last[user]["timestamp"] for user in ("1970", "times", "late")] == [0, START_MS, START_MS]
    assert [site.visitor(user)["recent_items"] for user in odd_ids] == [[user] for user in odd_ids]


def test_a_crawler_and_endless_types_and_items_leave_others_right_and_state_small(site):
    people = awkward_clicks(2000, visitors=50, seed=3)
    crawler = [click("crawler", f"page-{n}", timestamp=START_MS + n) for n in range(100_000)]
    inventor = [
        click("inventor", f"once-{n}", event_type=f"t{n}", timestamp=START_MS + n) for n in range(2500)
    ]
    site.create_topic(site.clicks, 3)
    site.send(crawler[:50_000] + people + inventor + crawler[50_000:])
    site.start_worker()
    site.wait_for(lambda: site.counts()["accepted"] == 104_500)

    for user, own in naive.by_visitor(people).items():
        assert naive.standing_of(site.visitor(user)) == naive.standing(own)
    assert site.visitor("crawler")["window"] == {"view": 1000, "truncated": True}
    assert site.visitor("inventor")["window"] == {f"t{n}": 1 for n in range(1500, 2500)} | {"truncated": True}
    assert len(site.store.state("crawler")) < 16_000


def test_compressed_topics_are_read(site):
    site.create_topic(site.clicks, 1)
    codecs = ("gzip", "snappy", "lz4", "zstd")
    for codec in codecs:
        site.send([click(codec)] * 500, compression_type=codec)
    site.start_worker()
    site.wait_for(lambda: site.counts()["accepted"] == 2000)
    assert [site.visitor(codec)["window"] for codec in codecs] == [{"view": 500}] * 4


def test_a_dead_letter_too_large_for_its_topic_is_cut_and_blocks_nothing(site):
    site.create_topic(site.clicks, 1, max_message_bytes="5000000")
    site.create_topic(site.dead_letters, 1)
    site.send([b"x" * 2_000_000, click("u")], message_max_bytes=5_000_000)
    site.start_worker()
    site.wait_for(lambda: site.counts() == {"accepted": 1, "rejected:too_large": 1})
    (letter,) = site.records(site.dead_letters)
    assert (len(letter.value()), dict(letter.headers())["cut"]) == (256 * 1024, b"true")


def test_dead_letters_are_grouped_and_resent_once_as_the_mapping_is_fixed(site):
    order = {"user_id": "ann", "timestamp": START_MS, "products": [{"sku": "a"}, {"ref": "b"}]}
    site.create_topic(site.clicks, 1)
    site.send([b"broken", {"who": "cy", "item_id": "d"}, order, click("bob", None, ref="c")])
    site.start_worker()
    site.wait_for(lambda: site.counts().total() == 5)
    producer = site.producer()
    for letter in list(site.records(site.dead_letters)):  # as a worker does after a crash
        producer.produce(
            site.dead_letters, letter.value(), partition=letter.partition(), headers=letter.headers()
        )
    producer.flush()

    listing = site.run("dead-letters", "--field", "item_id=ref").stdout
    assert [line.split()[:2] for line in listing.splitlines()[:-1:2]] == [
        ["2", "no_item:"],
        ["1", "bad_json:"],
        ["1", "no_user:"],
    ]
    assert "4 dead letters; the present settings read 2" in listing
    resend = ("dead-letters", "--resend", "--field")
    assert "re-sent 2 events; 2 dead letters remain" in site.run(*resend, "item_id=ref").stdout
    assert "re-sent 0 events; 2 dead letters remain" in site.run(*resend, "item_id=ref").stdout
    (items := site.folder / "items.csv").write_text("item_id,group_id\nd,hat\n")
    site.run("catalog", str(items))
    assert "re-sent 1 events; 1 dead letters remain" in site.run(*resend, "user_id=who").stdout
    site.wait_for(lambda: site.counts()["accepted"] == 4)
    assert [site.visitor(user)["recent_items"] for user in ("ann", "bob", "cy")] == [
        ["b", "a"],
        ["c"],
        ["hat"],
    ]
    assert site.visitor("ann")["window"] == {"view": 2}
