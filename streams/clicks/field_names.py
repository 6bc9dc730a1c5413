"""The built-in names of each field of a click, best first. `mapping` says how they are compared."""

# A fallback. It becomes `user_id` in a record with no visitor key, and stands in for `anonymous_id` in a
# record whose visitor keys are empty.
SESSION = "session_id"
# The `anonymous_id` of an identify, as Segment's alias names it. In other events it may mean anything.
PREVIOUS_ID = "previous_id"
# A position that counts from 0, in an entry of a list of items.
LIST_INDEX = "list_index"
# A list of objects or of key-value pairs, which holds more fields of its event.
PARAMETERS = "parameters"

# The fields of an entry in a list of items.
ITEM_FIELDS = ("item_id", "value", "price", "quantity", "position", "recommendation_id")
# The fields that are read from PARAMETERS.
PARAMETER_FIELDS = ("item_id", "query", "order_id", "recommendation_id")

COMMON_NAMES = {
    "user_id": "user_id visitor_id customer_id member_id shopper_id distinct_id uid user visitor customer",
    "anonymous_id": "anonymous_id anon_id user_pseudo_id device_id",
    SESSION: "client_id cookie_id session_id session user_session visit_id",
    "item_id": "item_id product_id sku sku_id article_id click_article_id content_id movie_id video_id "
    "track_id song_id book_id listing_id asin isbn aid iid product_sku item_sku item product",
    "event_type": "event_type event_name event action_type action behavior_type behaviour_type behavior "
    "behaviour interaction_type interaction type",
    "timestamp": "timestamp event_time event_timestamp ts timestamp_ms ts_ms time_ms click_timestamp "
    "datetime occurred_at original_timestamp created_at unix_time epoch time event_date date",
    "event_id": "event_id message_id insert_id",
    "query": "query search_query search_term",
    "value": "value rating event_value",
    "order_id": "order_id transaction_id order_number invoice_no invoice_id",
    "price": "price unit_price item_price",
    "quantity": "quantity qty",
    "position": "position",
    "recommendation_id": "recommendation_id",
    "events": "events batch",
    "items": "items products item_ids product_ids line_items skus",
}
# Objects in which the common names are also looked for.
ENVELOPES = ("properties", "event_properties", "data", "payload", "event", "ecommerce")
# The fields that are also looked for in GA4's `params`. Elsewhere that key may hold a URL's parameters.
PARAMS_FIELDS = ("items", "item_id", "query", "order_id", "price", "quantity", "recommendation_id")

_SNOWPLOW = "com_snowplowanalytics_snowplow"
_CART_EVENTS = [f"unstruct_event_{_SNOWPLOW}_{name}_1" for name in ("add_to_cart", "remove_from_cart")]

# Trackers' names that are tried before the common ones.
PREFERRED_NAMES = {
    "event_type": [f"unstruct_event_{_SNOWPLOW}_ecommerce_snowplow_ecommerce_action_1.type"],
}
# Trackers' names that are tried after the common ones.
TRACKER_NAMES = {
    "anonymous_id": ["domain_userid", "app_instance_id"],  # Snowplow, GA4
    PREVIOUS_ID: ["previous_id"],
    "item_id": ["ti_sku", *(f"{event}.sku" for event in _CART_EVENTS)],
    "timestamp": ["timestamp_micros", "derived_tstamp", "collector_tstamp", "sent_at"],
    "order_id": ["ti_orderid"],
    "price": ["ti_price", *(f"{event}.unit_price" for event in _CART_EVENTS)],
    "quantity": ["ti_quantity", *(f"{event}.quantity" for event in _CART_EVENTS)],
    "events": ["event_list"],  # Amazon Personalize
    "items": [f"contexts_{_SNOWPLOW}_ecommerce_product_1"],
    PARAMETERS: [
        "event_params",  # GA4's export
        *(f"contexts_{_SNOWPLOW}_ecommerce_{name}_1" for name in ("transaction", "refund")),
    ],
}
# More names for an entry in a list of items.
ITEM_NAMES = {"item_id": ["id"], LIST_INDEX: ["index", "item_list_index"]}

# An entry of `events` with no other keys is one of GA4's Measurement Protocol, whose `name` is the type.
GA4_EVENT_KEYS = frozenset({"name", "params", "timestamp_micros"})
# A type that says only that another key holds the real one, as Metarank's does.
GENERIC_TYPE = "interaction"
