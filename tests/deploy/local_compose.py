"""The nextclick services of docker-compose.yml as local processes, each with its own command and variables.

Only what a container would have to itself is changed: addresses, ports, and the paths of volumes.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from nextclick.stack.programs import Program, find
from nextclick.stack.server import LOOPBACK, free_ports

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()
COMPOSE = Program("docker-compose", r"version v?([\d.]+)", (2, 24), "docker-compose", "5")


def compose_services(folder, dot_env=None):
    """Return the services as Compose reads them, with `folder` and its .env in place of the developer's."""
    if dot_env:
        (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in dot_env.items()))
    command = [find(COMPOSE), "--file", ROOT / "docker-compose.yml", "--project-directory", folder]
    text = subprocess.check_output([*command, "config", "--format", "json"], env={}, text=True)
    return json.loads(text.replace("$$", "$"))["services"]


class LocalCompose:
    def __init__(self, site, dot_env, variables):
        """`site` is an Installation, which keeps the logs and ends the processes."""
        self.site = site
        everything = compose_services(site.folder, dot_env)
        self.services = {name: service for name, service in everything.items() if "build" in service}
        self.ports = dict(zip(self.services, free_ports(len(self.services)), strict=True))
        self.processes = {}
        self.home = site.folder / "home"
        self.home.mkdir()
        outside = {name: value for name, value in os.environ.items() if not name.startswith("NEXTCLICK_")}
        self._variables = outside | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"} | variables
        self._addresses = {"kafka:19092": site.kafka, "redis://redis:6379/0": site.redis, "0.0.0.0": LOOPBACK}

    def volume(self, name):
        (folder := self.site.folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def _local(self, name, text):
        mounts = {mount["target"]: self.volume(mount["source"]) for mount in self.services[name]["volumes"]}
        # Outside its volumes, a container can write nothing.
        return re.sub(r"/(models|archive|token)\b", lambda at: str(mounts.get(at[0], "/dev/null/none")), text)

    def _inside(self, name, command):
        own = {key: self._local(name, text) for key, text in self.services[name]["environment"].items()}
        own |= {
            key: self._addresses[own[key]] for key in ("NEXTCLICK_KAFKA", "NEXTCLICK_REDIS", "NEXTCLICK_HOST")
        }
        variables = self._variables | own | {"NEXTCLICK_PORT": str(self.ports[name])}
        return {"args": command, "env": variables, "cwd": self.home}

    def _entrypoint(self, name):
        of_image = json.loads(re.search(r"(?m)^ENTRYPOINT (.*)", DOCKERFILE)[1])
        return [self._local(name, word) for word in self.services[name]["entrypoint"] or of_image]

    def start(self, name):
        how = self._inside(name, [*self._entrypoint(name), *self.services[name]["command"]])
        with (self.site.folder / "workers.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(**how, stdout=log, stderr=log)
        self.site.workers.append(self.processes[name])

    def stop(self, name):
        """Return the exit status, which has to come within the 10 s that Compose allows."""
        self.processes[name].terminate()
        return self.processes.pop(name).wait(10)

    def run(self, name, *arguments):
        """Do as `docker compose run`, and return the output."""
        return subprocess.check_output(**self._inside(name, [*self._entrypoint(name), *arguments]), text=True)

    def healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return subprocess.run(**self._inside(name, command), capture_output=True).returncode == 0

    def wait_for(self, condition):
        def met():
            assert all(process.poll() is None for process in self.processes.values()), self.site.log()
            return condition()

        self.site.wait_for(met, seconds=300, pause_s=0.5)

    def up(self, *names):
        for name in names:
            self.start(name)
        for name in names:
            self.wait_for(lambda name=name: self.healthy(name))
