def track(event, **properties):
    return {"type": "track", "event": event, "userId": "ann", "anonymousId": "a", "properties": properties}


def test_a_segment_stream_gives_lists_for_clicks_alone_and_no_dead_letter(site):
    site.create_topic(site.clicks, 1)
    site.send(
        [
            {"type": "page", "anonymousId": "a", "name": "Home"},
            {"type": "identify", "userId": "ann", "anonymousId": "a"},
            track("Product List Viewed", products=[{"product_id": "banner", "position": 1}]),
            track("Product Viewed", product_id="lamp"),
            track("Order Refunded", order_id="o", products=[{"product_id": "rug"}]),
            track("Product Viewed", product_id="vase"),
        ]
    )
    site.start_worker()
    site.wait_for_value(site.counts, {"ignored": 1, "noted": 2, "accepted": 3})
    lists = site.read(site.lists)
    assert [[item["item_id"] for item in answer["items"]] for answer in lists] == [[], ["lamp"], ["lamp"]]
    assert lists[-1]["window"] == {"product viewed": 2, "order refunded": 1}
    assert site.size(site.dead_letters) == 0
