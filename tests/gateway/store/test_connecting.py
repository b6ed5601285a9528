"""TLS, ACLs and Sentinel, against real servers, configured by `gateway.redis_url` alone."""

import json
import re
import shlex
import signal

import pytest
import trustme

from gateway.config.load import load_config
from gateway.problem import OperatorError
from gateway.store import snapshots
from gateway.store.open import open_store
from tests.redis_sentinel import SERVICE, Trio, plain
from tests.redis_server import DURABLE, RedisServer
from tests.site import ADA, CHECKOUT, MEMBER, SHORT_LEASE, free_port
from tests.waiting import until

PASSWORD = "a-long-redis-password"


class Tls:
    def __init__(self, folder, name="127.0.0.1"):
        authority, self.ca, self.own = trustme.CA(), folder / "ca.pem", folder / "own.pem"
        authority.cert_pem.write_to_path(self.ca)
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(self.own)
        self.query = f"ssl_ca_certs={self.ca}&ssl_certfile={self.own}"

    def listen(self, port):
        """The server asks clients for a certificate too."""
        return (
            *("--bind", "127.0.0.1", "--tls-port", str(port), "--tls-replication", "yes"),
            *("--tls-cert-file", self.own, "--tls-key-file", self.own),
            *("--tls-ca-cert-file", self.ca),
        )


def add_documented_user(server):
    page = (CHECKOUT / "docs" / "guides" / "scaling.md").read_text()
    line = re.search(r"^ACL SETUSER .*", page, re.M)[0].replace("PASSWORD", PASSWORD)
    server.client.execute_command(*shlex.split(line))


async def saved_keys(gateway, folder):
    return [key async for page in snapshots.snapshot(gateway.store, folder) for key in page]


async def test_the_documented_user_can_do_everything_over_tls(site, tmp_path, model):
    tls, port = Tls(tmp_path), free_port()
    with RedisServer(*tls.listen(port), *DURABLE) as server:
        add_documented_user(server)
        site.settings["redis_url"] = f"rediss://pulsegate:{PASSWORD}@127.0.0.1:{port}/1?{tls.query}"
        site.tenant["heartbeat"] = {"every": "1h", "prompt": "Check."}
        gateway = await site.start()

        model.will_call("memory_save", content="Her cat is called Miso.")
        await site.ask(ADA, "Remember Miso")
        model.will_call("schedule", text="Stretch", delay="1h")
        await site.ask(MEMBER, "Remind me")
        await site.drain()
        model.hold()
        await site.platform.say(site.platform.user(ADA), "Think for long")
        await until(lambda: model.in_flight)
        await site.ask(ADA, "/stop")
        await until(lambda: not model.in_flight)
        model.release()
        doctor = json.loads((await site.run("doctor", "--json")).out)
        saved = await saved_keys(gateway, tmp_path / "scratch")
        await site.stop()
        server.client.flushall()
        snapshots.load(site.settings["redis_url"], saved)

        (found,) = (each for each in doctor["findings"] if each["subject"] == "redis")
        assert "how often it writes to disk is unknown" in found["what"]
        assert server.client.info("keyspace").keys() == {"db1"}
        assert [denied["object"] for denied in server.client.acl_log()] == ["config|get"]
        for refused in ("FLUSHALL", "GET another:key", "KEYS *", "CONFIG GET masterauth"):
            answer = server.client.execute_command("ACL DRYRUN pulsegate", *refused.split())
            assert "no permissions" in answer


@pytest.mark.parametrize(
    ("certified", "trusted", "password", "cause"),
    [
        ("127.0.0.1", False, PASSWORD, "certificate verify failed"),
        ("another.example", True, PASSWORD, "mismatch"),
        ("127.0.0.1", True, "not-the-password", "invalid username-password"),
    ],
)
async def test_a_wrong_certificate_or_password_is_named(site, certified, trusted, password, cause):
    tls, port = Tls(site.folder, certified), free_port()
    with RedisServer(*tls.listen(port)) as server:
        add_documented_user(server)
        query = tls.query if trusted else ""
        site.settings["redis_url"] = f"rediss://pulsegate:{password}@127.0.0.1:{port}?{query}"

        with pytest.raises(OperatorError, match=cause) as raised:
            await site.start()

    assert password not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://127.0.0.1:1", "must start with"),
        ("redis://:sec/ret@127.0.0.1:1", "%2F"),
        ("redis://:sec#ret@127.0.0.1:1", "%23"),
        ("redis://127.0.0.1:1/main", "database"),
        ("redis://127.0.0.1:1,127.0.0.1:2", "for Sentinels"),
        ("redis+sentinel://:secret@127.0.0.1:1", "name for the primary"),
        ("redis://:secret@127.0.0.1:1?ssl_ca_certs=ca.pem", "ssl_ca_certs"),
        ("rediss+sentinel://127.0.0.1:1/pulse?sentinel_pasword=secret", "sentinel_pasword"),
        ("redis+sentinel://:secret@127.0.0.1:1/pulse?sentinel_password=secret", "No master found"),
    ],
)
async def test_a_url_that_cannot_work_says_why_and_shows_no_password(site, url, cause):
    site.settings["redis_url"] = url

    with pytest.raises(OperatorError, match=cause) as raised:
        await site.start()

    assert not re.search("secret|sec.ret", str(raised.value))


def test_every_password_in_the_url_is_masked(site):
    site.settings["redis_url"] = (
        "redis+sentinel://me:first%2Fpassword@127.0.0.1:1/pulse?sentinel_password=second-password"
    )

    assert "password" not in load_config(site.write()).masker.mask("first/password second-password")


@pytest.mark.parametrize("fate", ["killed", "frozen", "replaced"])
async def test_a_turn_that_spans_a_failover_is_answered_and_history_is_kept(site, model, fate):
    with Trio(plain) as trio:
        # The first Sentinel that is named is down.
        hosts = f"127.0.0.1:{free_port()},127.0.0.1:{trio.sentinel_port}"
        site.settings |= {"redis_url": f"redis+sentinel://{hosts}/{SERVICE}", "lease": SHORT_LEASE}
        site.settings["replicas"] = 0  # Once its only replica is promoted, it has none.
        await site.start()
        await site.ask(ADA, "My cat is called Miso.")
        await site.drain()
        model.hold()
        await site.platform.say(site.platform.user(MEMBER), "Under way")
        await until(lambda: model.in_flight)
        await until(trio.can_fail_over)

        if fate == "replaced":
            trio.sentinel.client.sentinel_failover(SERVICE)
        else:
            trio.primary.process.send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
        await until(trio.has_failed_over)
        # Signals have moved too, or `/stop` would not reach a turn.
        await until(lambda: trio.replica.client.pubsub_numsub("pg:signal:all")[0][1], 5)
        model.release()

        await until(lambda: site.platform.replies(site.platform.user(MEMBER)), 40)
        await site.ask(ADA, "What is she called?")
        await site.drain()
        await site.stop()

        assert site.platform.replies(site.platform.user(MEMBER)) == ["echo: Under way"]
        assert "Miso" in str(model.requests[-1])
        assert "called?" in str(trio.replica.client.lrange("pg:ledger:acme/person:ada", 0, -1))


async def test_sentinels_take_tls_and_a_password_and_a_large_backup_is_copied(site, monkeypatch):
    tls = Tls(site.folder)
    with Trio(tls.listen, *DURABLE) as trio:
        add_documented_user(trio.primary)
        trio.primary.client.execute_command("ACL SETUSER pulsegate +replconf +sync +config|get")
        trio.sentinel.client.execute_command("ACL SETUSER asker on >asking +sentinel|masters")
        site.settings["redis_url"] = (
            f"rediss+sentinel://pulsegate:{PASSWORD}@127.0.0.1:{trio.sentinel_port}/{SERVICE}/2"
            f"?{tls.query}&sentinel_username=asker&sentinel_password=asking"
        )
        gateway = await site.start()
        await site.ask(ADA, "My cat is called Miso.")
        monkeypatch.setattr(snapshots, "READ_IN_PLACE_BYTES", 0)

        saved = await saved_keys(gateway, site.folder / "scratch")
        await site.stop()
        doctor = json.loads((await site.run("doctor", "--json")).out)
        async with open_store(gateway.config.gateway):
            users = {client["user"] for client in trio.sentinel.client.client_list()}

        assert "Miso" in str(saved)
        assert "asker" in users
        assert trio.primary.client.acl_log() == []
        assert [f["state"] for f in doctor["findings"] if f["subject"] == "redis"] == ["ok"]
