"""`nextclick visitor`: print one visitor's state from Redis."""

import json

from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.state.store import StateStore
from streams.visitors.behaviour import Behaviour
from streams.visitors.profile import describe_visitor


def run_visitor(settings: Settings, user_id: str) -> None:
    if not (state := StateStore(settings).state(user_id)):
        raise NextclickError(f"Redis holds no visitor {user_id!r} under the name {settings.name}")
    print(json.dumps({"user_id": user_id, **describe_visitor(Behaviour(settings).view(user_id, state))}))
