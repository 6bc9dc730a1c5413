"""A Redis node."""

from redis import AuthenticationError, Redis, RedisError

from nextclick.stack import programs
from nextclick.stack.server import LOOPBACK, Server
from nextclick.stack.workspace import Command, Workspace


def redis_node(workspace: Workspace, port: int, options: Command = ()) -> Server:
    """Return an unstarted Redis that evicts nothing, and writes a snapshot only when told to."""
    name = f"redis-{port}"
    data = workspace.folder / name
    data.mkdir()
    command: Command = [
        programs.find(programs.REDIS),
        *("--bind", LOOPBACK),
        *("--port", str(port)),
        *("--dir", data),
        *("--save", ""),
        *("--maxmemory-policy", "noeviction"),
        *options,
    ]
    return Server(name, workspace, command, port, lambda: _answers(port))


def _answers(port: int) -> bool:
    try:
        with Redis(LOOPBACK, port, socket_timeout=1) as client:
            return bool(client.ping())
    except AuthenticationError:
        return True
    except RedisError:
        return False
