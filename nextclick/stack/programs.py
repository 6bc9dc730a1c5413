"""Java, Maven and redis-server: from PATH if new enough, else from conda-forge into the cache."""

import asyncio
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from nextclick.stack.cache import cache_folder, fetch_once
from streams.errors import NextclickError


@dataclass(frozen=True)
class Program:
    command: str
    version_pattern: str
    """Finds the version in the output of `command --version`."""
    oldest: tuple[int, ...]
    package: str
    package_version: str
    with_dependencies: bool = True

    @property
    def requirement(self) -> str:
        return f"{self.command} {'.'.join(map(str, self.oldest))} or newer"


JAVA = Program("java", r"(?m)^(?:openjdk|java) ([\d.]+)", (17,), "openjdk", "21")
# Maven's one dependency is a JDK, and it runs on the one already found.
MAVEN = Program("mvn", r"Apache Maven ([\d.]+)", (3, 6, 3), "maven", "3.9", with_dependencies=False)
REDIS = Program("redis-server", r"v=([\d.]+)", (6, 2), "redis-server", "8")


def find(program: Program, env: Mapping[str, str] | None = None) -> Path:
    """Return the path of a `program` that is new enough, and install one if there is none."""
    on_path = shutil.which(program.command)
    if on_path and _version(program, on_path, env) >= program.oldest:
        return Path(on_path).absolute()
    name = f"{program.package}-{program.package_version}"
    if not (cache_folder() / name).exists() and not find_spec("rattler"):
        raise NextclickError(
            f"{program.requirement} is not on PATH, and fetching it needs py-rattler; put it on PATH, "
            "or install nextclick with its stack extra: pip install '.[stack]' in the checkout"
        )
    prefix = fetch_once(
        name,
        f"{program.package} {program.package_version} from conda-forge",
        lambda draft: asyncio.run(_install(program, draft, cache_folder() / name)),
    )
    return prefix / "bin" / program.command


def _version(program: Program, path: str, env: Mapping[str, str] | None) -> tuple[int, ...]:
    answer = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace", env=env)
    found = re.search(program.version_pattern, answer.stdout)
    return tuple(map(int, re.findall(r"\d+", found[1]))) if found else ()


async def _install(program: Program, draft: Path, prefix: Path) -> None:
    import rattler  # of the `stack` extra, which only a machine that lacks a program needs

    downloads = cache_folder() / "conda"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{program.package} {program.package_version}.*"],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            [r for r in records if program.with_dependencies or r.name.normalized == program.package],
            draft,
            alternative_target_prefix=prefix,
            cache_dir=downloads / "packages",
            show_progress=False,
        )
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())
        raise NextclickError(
            f"conda-forge: cannot install {program.package} ({cause}); "
            f"check the network, or put {program.requirement} on PATH"
        ) from error
