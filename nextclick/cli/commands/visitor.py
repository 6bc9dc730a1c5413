"""`nextclick visitor`: print one visitor's state from Redis."""

import json

from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.transport.redis.store import StateStore
from streams.visitors.behaviour import Behaviour
from streams.visitors.profile import features


def run_visitor(settings: Settings, user_id: str) -> None:
    if not (state := StateStore(settings).state(user_id)):
        raise NextclickError(f"Redis holds no visitor {user_id!r} under the name {settings.name}")
    print(json.dumps({"user_id": user_id, **features(Behaviour(settings).view(user_id, state))}))
