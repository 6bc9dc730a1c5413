"""A real S3 server, SeaweedFS, that requires access keys."""

import json
import secrets
from contextlib import contextmanager

import pytest
from pyarrow import fs

from nextclick.stack import programs
from nextclick.stack.server import LOOPBACK, Server, free_ports
from nextclick.stack.workspace import Workspace

BUCKET = "nextclick"
SEAWEED = programs.Program("weed", r"version \S+ ([\d.]+)", (4,), "seaweedfs", "4")


@contextmanager
def running_s3():
    """Yield the environment variables that point a client at it, and at nothing else."""
    names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports, secret = dict(zip(names, free_ports(len(names)), strict=True)), secrets.token_hex(16)
    variables = {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{ports['-s3.port']}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    user = {
        "name": "tester",
        "credentials": [{"accessKey": "tester", "secretKey": secret}],
        "actions": ["Admin"],
    }

    def takes_a_file():
        try:
            files = fs.S3FileSystem(
                endpoint_override=variables["AWS_ENDPOINT_URL"], allow_bucket_creation=True
            )
            files.create_dir(BUCKET)
            with files.open_output_stream(f"{BUCKET}/ready") as file:
                file.write(secrets.token_bytes(10_000))
        except OSError:
            return False
        return True

    with Workspace() as workspace:
        (workspace.folder / "users.json").write_text(json.dumps({"identities": [user]}))
        command = [
            *(programs.find(SEAWEED), "server", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"),
            *("-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=50"),
            *(f"{name}={port}" for name, port in ports.items()),
        ]
        server = Server("seaweedfs", workspace, command, ports["-s3.port"], takes_a_file)
        server.start()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            server.wait_until_ready()
        yield variables
