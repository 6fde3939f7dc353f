"""URLs, names, TLS and passwords."""

import queue
import random
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cosim
from bus.harness import REMOTE, drive_trips, get_example_command, prepare_run, start_agent
from bus.mosquitto import ANONYMOUS_CONFIG, Mosquitto, find_program
from cosim.bus import connection, run_lock
from cosim.bus.config import CA_FILE_VARIABLE, PASSWORD_VARIABLE, BrokerConfig
from support import run_cli

SECRET = "s3cr@t/#:word"


@pytest.fixture(scope="module")
def tls_broker(tmp_path_factory):
    """A broker that requires TLS and a password. Its certificate is for `localhost`, signed by a private authority."""
    directory = tmp_path_factory.mktemp("tls_broker")
    request = f"{find_program('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for command in (
        f"{request} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{request} -subj /CN=other -keyout other.key -out other.pem",
        f"{request} -subj /CN=localhost -addext subjectAltName=DNS:localhost "
        "-CA ca.pem -CAkey ca.key -keyout key -out pem",
        f"{find_program('mosquitto_passwd')} -c -b passwords ada {SECRET}",
    ):
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    files = f"password_file {directory}/passwords\ncertfile {directory}/pem\nkeyfile {directory}/key\n"
    with Mosquitto(directory, ANONYMOUS_CONFIG.replace("anonymous true", "anonymous false") + files) as broker:
        broker.url = f"mqtts://ada@localhost:{broker.port}"
        broker.directory = directory
        yield broker


@pytest.fixture
def credentials(tls_broker, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, SECRET)
    monkeypatch.setenv(CA_FILE_VARIABLE, str(tls_broker.directory / "ca.pem"))


def test_tls_and_password_work_and_the_password_is_never_written(tls_broker, credentials, tmp_path):
    agent = start_agent(tls_broker, "ts")
    result = run_cli("replay", "testbed", "--agent", REMOTE, "--trips", 10, "--broker", tls_broker.url, "--out", "run")
    assert agent.result(60) == len(cosim.load("run")) == 10
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert (
        SECRET.encode()
        not in written + (result.stdout + result.stderr + repr(BrokerConfig.parse(tls_broker.url))).encode()
    )


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        (PASSWORD_VARIABLE, "wrong", "rejects the user 'ada' with this password"),
        (PASSWORD_VARIABLE, "", "rejects the user 'ada' with no password"),
        (CA_FILE_VARIABLE, "{}/other.pem", "certificate of the broker .* is not trusted"),
        (CA_FILE_VARIABLE, "", "certificate of the broker .* is not trusted"),
        (CA_FILE_VARIABLE, "{}/passwords", "contains no certificate"),
        (CA_FILE_VARIABLE, "{}/absent", "does not exist"),
    ],
)
def test_wrong_password_or_certificate_is_explained(
    tls_broker, credentials, monkeypatch, tmp_path, variable, value, message
):
    monkeypatch.setenv(variable, value.format(tls_broker.directory))
    with pytest.raises(cosim.UserError, match=message):
        cosim.run_replay("testbed", agents=["ts"], broker=tls_broker.url, out="run")
    assert not (tmp_path / "run").exists()
    with pytest.raises(cosim.UserError, match=message):
        start_agent(tls_broker, "ts").result(60)


@pytest.mark.parametrize("file", ["mqtt_agent.js", "mqtt_agent.py"])
def test_examples_use_the_same_credentials(tls_broker, credentials, start_process, file):
    agent = start_process(*get_example_command(file), tls_broker.url, "default", "x")
    assert len(drive_trips(REMOTE, broker=tls_broker.url)) == 20
    assert agent.wait(60) == 0


def test_messages_larger_than_the_socket_buffer_arrive_intact_and_in_order(tls_broker, credentials, broker):
    sent = [
        connection.MqttMessage("large", random.Random(size).randbytes(size)) for size in (20_000_000, 10, 3_000_000)
    ]
    for url in (tls_broker.url, broker.url):
        received = queue.SimpleQueue()
        client = connection.MqttConnection(BrokerConfig.parse(url), {"large": received.put})
        with client.open():
            for message in sent:
                client.send(message)
            assert all(received.get(timeout=60) == message for message in sent)


def test_agent_command_exits_2_on_a_wrong_password(tls_broker, credentials, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "mistyped")
    stderr = run_cli("agent", "ts", "--broker", tls_broker.url, expected_exit_code=2).stderr
    assert PASSWORD_VARIABLE in stderr
    assert "mistyped" not in stderr
    assert stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("localhost", "127.0.0.1", "not trusted: IP address mismatch"), ("ada@", "", "a client with no user name")],
)
def test_wrong_host_or_user_is_explained(tls_broker, credentials, old, new, message):
    with pytest.raises(cosim.UserError, match=message):
        drive_trips("ts", broker=tls_broker.url.replace(old, new))


def test_wrong_scheme_is_explained(tls_broker, broker, monkeypatch):
    monkeypatch.setattr(connection, "RESPONSE_TIMEOUT", 0.5)
    with pytest.raises(cosim.UserError, match="for TLS use mqtts://"):
        drive_trips("ts", broker=tls_broker.url.replace("mqtts", "mqtt"))
    with pytest.raises(cosim.UserError, match="otherwise use mqtt://"):
        drive_trips("ts", broker=broker.url.replace("mqtt", "mqtts"))


def test_absent_broker_is_explained():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(cosim.UserError, match=r"Cannot connect to the broker at 127\.0\.0\.1.*refused"):
            drive_trips("ts", broker=f"mqtt://127.0.0.1:{reserved.getsockname()[1]}", deadline=1)


def test_denied_topic_access_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(run_lock, "RESPONSE_TIMEOUT", 0.1)
    (tmp_path / "acl").write_text("topic read #\n")
    broker = Mosquitto(tmp_path, f"{ANONYMOUS_CONFIG}acl_file {tmp_path}/acl\n")
    with broker, pytest.raises(cosim.UserError, match="forwards no messages under cosim/v1/default"):
        drive_trips("ts", broker=broker.url)


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("mqtt://host", ("host", 1883, None, False)),
        ("mqtts://a%40b@host/", ("host", 8883, "a@b", True)),
        ("mqtt://[::1]:99", ("::1", 99, None, False)),
    ],
)
def test_url_is_parsed(url, parts):
    broker = BrokerConfig.parse(url)
    assert (broker.host, broker.port, broker.user, bool(broker.tls_context)) == parts


@pytest.mark.parametrize(
    "url",
    [
        "",
        "host:1883",
        "http://host:80",
        "mqtt://",
        "mqtt://h:0",
        "mqtt://h:70000",
        "mqtt://h/run",
        "mqtt://a..b",
        "mqtt://[",
    ],
)
def test_malformed_url_is_refused(url):
    with pytest.raises(cosim.UserError, match="not a broker's URL"):
        BrokerConfig.parse(url)


@given(st.text("/@:#?%[]a1 "), st.sampled_from(["mqtt://u:{}@h", "u:{}@h", "mqtt://u:{}", "mqtt://h?password={}"]))
def test_password_in_the_url_is_refused_and_not_repeated(suffix, form):
    with pytest.raises(cosim.UserError) as error:
        BrokerConfig.parse(form.format(f"hunter{suffix}"))
    assert "hunter" not in str(error.value)


@pytest.mark.parametrize("name", ["", "a/b", "#", "+", "a b", "a\0b", "é", "x" * 65])
def test_name_that_is_invalid_in_a_topic_is_refused(broker, name):
    for attempt in (
        lambda: drive_trips("ts", broker=broker.url, run=name),
        lambda: prepare_run(f"remote:name={name}", broker=broker.url),
        lambda: start_agent(broker, "ts", name).result(60),
        lambda: start_agent(broker, "ts", run=name).result(60),
    ):
        with pytest.raises(
            cosim.UserError, match="cannot go in a topic" if name else "cannot go in a topic|takes only a name"
        ):
            attempt()


def test_duplicate_remote_agent_names_are_refused(broker):
    with pytest.raises(cosim.UserError, match="Two remote agents are named 'x'"):
        prepare_run(REMOTE, "remote:name= x", broker=broker.url)


@pytest.mark.parametrize(("spec", "message"), [(REMOTE, "the agent itself"), ("ts:load=absent", "does not exist")])
def test_invalid_spec_is_refused_before_joining(broker, spec, message):
    with pytest.raises(cosim.UserError, match=message):
        start_agent(broker, spec).result(60)
