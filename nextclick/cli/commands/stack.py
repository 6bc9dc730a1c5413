"""`nextclick stack`: run a local Kafka and Redis until stopped."""

from contextlib import suppress

from nextclick.settings import Settings
from nextclick.stack import local_stack


def run_stack(_: Settings) -> None:
    with suppress(KeyboardInterrupt), local_stack() as servers:
        print(f"NEXTCLICK_KAFKA={servers.kafka}\nNEXTCLICK_REDIS={servers.redis}", flush=True)
        servers.wait()
