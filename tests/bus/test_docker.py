"""docker/ without a container engine: the files are checked, and the commands run as plain processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

import cosim
from bus.mosquitto import SEARCH_PATH, Mosquitto, find_free_port, find_program
from cosim.sumo.binaries import SYSTEM_PACKAGES
from support import COSIM_COMMAND, ROOT

DOCKER_DIRECTORY = ROOT / "docker"


def test_compose_accepts_the_file_and_publishes_only_on_loopback():
    executable = shutil.which("docker-compose", path=SEARCH_PATH)
    client = [executable] if executable else ["docker", "compose"]
    if not shutil.which(client[0]) or subprocess.run([*client, "version"], capture_output=True).returncode:
        pytest.skip("Docker's compose client is missing: run tests/install-services.sh")
    resolved = subprocess.check_output([*client, "-f", DOCKER_DIRECTORY / "compose.yaml", "config", "--format", "json"])
    services = json.loads(resolved)["services"]
    assert set(services) == {"broker", "sumo", "controller", "agent"}
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1"]
    assert not any("network_mode" in service for service in services.values())
    assert "volumes" not in services["agent"]
    assert ROOT.samefile(services["agent"]["build"]["context"])


def test_dockerfile_copies_everything_that_it_installs():
    dockerfile = (DOCKER_DIRECTORY / "Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    copied = {source for line in re.findall(r"^COPY (.*) \S+$", dockerfile, re.MULTILINE) for source in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)
    assert {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]} <= copied
    assert set(SYSTEM_PACKAGES.values()) <= set(dockerfile.split())
    assert f"FROM python:{(ROOT / '.python-version').read_text().strip()}-" in dockerfile


def test_compose_commands_run_as_plain_processes(start_process, tmp_path):
    services = yaml.safe_load((DOCKER_DIRECTORY / "compose.yaml").read_text())["services"]
    config = (DOCKER_DIRECTORY / "mosquitto.conf").read_text().replace("listener 1883", "listener {port} 127.0.0.1")
    assert "{port}" in config
    shutil.copy(DOCKER_DIRECTORY / "simulate.py", tmp_path)
    with Mosquitto(tmp_path, config) as broker:
        replacements = {
            "broker:": "127.0.0.1:",
            "sumo:": "127.0.0.1:",
            "1883": str(broker.port),
            "8813": str(find_free_port()),
        }

        def start_service(command, **options):
            program, *arguments = shlex.split(
                re.sub("|".join(replacements), lambda match: replacements[match[0]], command)
            )
            return start_process(
                *{"cosim": COSIM_COMMAND, "python": [sys.executable]}.get(program) or [find_program(program)],
                *arguments,
                **options,
            )

        assert start_service(shlex.join(services["broker"]["healthcheck"]["test"][1:])).wait(60) == 0
        empty_cache_environment = os.environ | {"COSIM_CACHE": str(tmp_path / "empty")}
        processes = [
            start_service(services["sumo"]["command"]),
            start_service(services["agent"]["command"], env=empty_cache_environment),
        ]
        for process in (start_service(services["controller"]["command"]), *processes):
            output = process.communicate(timeout=300)[0]
            assert process.returncode == 0, output
    (directory,) = (tmp_path / "runs").iterdir()
    trips = cosim.load(directory)
    assert trips.groupby("agent").size().to_dict() == {"remote:name=learner": 40, "free-flow": 40}
    assert (trips.status == "arrived").mean() > 0.9
