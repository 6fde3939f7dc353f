"""A real broker on 127.0.0.1, for the tests and the benchmark."""

import os
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

SERVICES_DIRECTORY = Path(__file__).parents[2] / ".venv" / "services"
EXTRA_DIRECTORIES = (
    "/usr/sbin",
    "/usr/local/sbin",
    "/opt/homebrew/sbin",
    SERVICES_DIRECTORY / "bin",
    SERVICES_DIRECTORY / "sbin",
)
SEARCH_PATH = os.pathsep.join(map(str, (os.environ["PATH"], *EXTRA_DIRECTORIES)))
ANONYMOUS_CONFIG = "listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"


def find_program(name):
    path = shutil.which(name, path=SEARCH_PATH)
    assert path, f"{name} is missing: run tests/install-services.sh"
    return path


def find_free_port():
    """Return a port below the ephemeral range, so that no client takes it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with socket.socket() as test_socket:
            try:
                test_socket.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


class Mosquitto:
    def __init__(self, directory, config=ANONYMOUS_CONFIG):
        self.port = find_free_port()
        self.config_path = directory / "mosquitto.conf"
        self.log_path = directory / "mosquitto.log"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        # Started by root, it would switch to a user who cannot read the test's files.
        user_line = "user root\n" if os.getuid() == 0 else ""
        self.config_path.write_text(user_line + config.format(port=self.port))

    def start(self):
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen([find_program("mosquitto"), "-c", self.config_path], stdout=log, stderr=log)
        while " running" not in self.log_path.read_text():
            assert self.process.poll() is None, self.log_path.read_text()
            time.sleep(0.005)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()
