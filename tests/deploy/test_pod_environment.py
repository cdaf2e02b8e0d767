"""What a pod brings with it: the variables of its namespace's Services, and perhaps only IPv6."""

import socket
from importlib import import_module

import click
import pytest
from support.lab import KREPLAY
from support.servers import free_port, http_get, missing, wait_for

from kreplay.cli import debug
from kreplay.cli.main import COMMANDS
from kreplay.infra import addresses, kafka


def links(service, address="10.96.0.7"):
    """As the kubelet names them, for a Service with two ports."""
    host, name = f"[{address}]" if ":" in address else address, service.upper().replace("-", "_")
    found = {"SERVICE_HOST": address, "SERVICE_PORT": "9092", "SERVICE_PORT_TCP_CLIENTS": "9092"}
    found["PORT"] = f"tcp://{host}:9092"
    for port, protocol in (("9092", "tcp"), ("53", "udp")):
        parts = {"": f"{protocol}://{host}:{port}", "_PROTO": protocol, "_PORT": port, "_ADDR": address}
        found |= {f"PORT_{port}_{protocol.upper()}{suffix}": value for suffix, value in parts.items()}
    return {f"{name}_{suffix}": value for suffix, value in found.items()}


@pytest.mark.parametrize("address", ["10.96.0.7", "fd00::7"])
@pytest.mark.parametrize("service", ["kreplay-kafka", "kreplay-kafka-bootstrap", "kreplay-kafka-sasl-kerberos"])
def test_service_links_are_no_kafka_settings(monkeypatch, service, address):
    for name, value in (links(service, address) | {"KREPLAY_KAFKA_SASL_KERBEROS_SERVICE_NAME": "k"}).items():
        monkeypatch.setenv(name, value)
    assert kafka.settings_from("b:1") == {"sasl.kerberos.service.name": "k", "bootstrap.servers": "b:1"}


def test_no_option_of_any_command_reads_a_service_link(monkeypatch):
    commands = [import_module(f"kreplay.cli.{name}").command for name in COMMANDS]
    commands += [inner for it in commands for inner in getattr(it, "commands", {}).values()]
    for name, value in links("kreplay").items():
        monkeypatch.setenv(name, value)
    read = [it.name for command in commands for it in command.params if it.resolve_envvar_value(click.Context(command))]
    assert read == []
    monkeypatch.setenv("KREPLAY_PORT", "4711")
    assert debug.command.make_context("debug", ["abcd"]).params["port"] == 4711


def test_a_recorded_service_keeps_its_service_links(lab):
    show = "import os; print(os.environ['KREPLAY_KAFKA_PORT'])"
    done = lab.kreplay("run", "--spool", lab.spool, "--", KREPLAY[0], "-c", show, env=links("kreplay-kafka"))
    assert done.stdout == "tcp://10.96.0.7:9092\n"


def test_log_level_is_taken_from_a_variable_and_shows_librdkafkas_log(lab):
    settings = {"KREPLAY_KAFKA_LOG_LEVEL": "7", "KREPLAY_KAFKA_DEBUG": "broker"}
    bootstrap = f"--bootstrap=127.0.0.1:{free_port()}"
    done = lab.kreplay("sidecar", "--spool", lab.spool, "--store", lab.store.url, bootstrap, env=settings)
    assert (done.returncode, "librdkafka " in done.stderr, "CONNECT" in done.stderr) == (3, True, True), done.stderr


@pytest.mark.parametrize("program", ["sidecar", "serve"])
def test_every_address_means_both_families(lab, program):
    if not socket.has_dualstack_ipv6():
        missing("IPv6")
    port, tokens = free_port(), lab.folder / "tokens"
    tokens.write_text(f"ann viewer * {'t' * 40}")
    own = {
        "sidecar": ["--spool", lab.spool, f"--metrics=[::]:{port}", f"--bootstrap={lab.broker.address}"],
        "serve": ["--tokens", tokens, f"--listen=[::]:{port}"],
    }
    started = lab.start(program, *KREPLAY, program, "--store", lab.folder, *own[program], env=links("kreplay-kafka"))
    for host in ("[::1]", "127.0.0.1"):
        wait_for(lambda: f"answer:\n{started.log}", lambda: http_get(f"http://{host}:{port}/healthz"))  # noqa: B023


def test_every_address_is_ipv4_on_a_kernel_without_ipv6(monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    assert [addresses.host_to_bind(it) for it in ("[::]", "[::1]", "")] == ["0.0.0.0", "::1", "127.0.0.1"]
