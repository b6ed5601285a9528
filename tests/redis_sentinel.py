"""A real primary, its replica and a Sentinel, on loopback."""

from contextlib import ExitStack

from tests.redis_server import RedisServer
from tests.site import free_port

SERVICE = "pulse"


def plain(port):
    return "--bind", "127.0.0.1", "--port", str(port)


class Configured(RedisServer):
    """With a config file, which a Sentinel needs, and in which a server keeps its role."""

    def __init__(self, lines, *options):
        super().__init__(*options)
        (self.folder / "redis.conf").write_text("\n".join(lines))

    def command(self):
        binary, *options = super().command()
        return [binary, self.folder / "redis.conf", *options]


class Trio:
    def __init__(self, listen, *options):
        """`listen(port)` gives the options that open a port. `options` go to the two servers."""
        self.ports = first, second, self.sentinel_port = [free_port() for _ in range(3)]
        options = ("--repl-diskless-sync-delay", "0", *options)
        self.primary = RedisServer(*listen(first), *options)
        self.replica = RedisServer(
            *listen(second), *options, "--replicaof", "127.0.0.1", str(first)
        )
        lines = [
            f"sentinel monitor {SERVICE} 127.0.0.1 {first} 1",
            f"sentinel known-replica {SERVICE} 127.0.0.1 {second}",
            f"sentinel down-after-milliseconds {SERVICE} 2000",
            f"sentinel failover-timeout {SERVICE} 5000",
        ]
        self.sentinel = Configured(lines, "--sentinel", *listen(self.sentinel_port))
        self._running = ExitStack()

    def __enter__(self):
        for server in (self.primary, self.replica, self.sentinel):
            self._running.enter_context(server)
        return self

    def __exit__(self, *error):
        self._running.close()

    def can_fail_over(self):
        """The replica has every write, and the Sentinel knows that it is linked."""
        written = self.primary.client.info("replication")["master_repl_offset"]
        (seen,) = self.sentinel.client.sentinel_slaves(SERVICE)
        copied = self.replica.client.info("replication")["master_repl_offset"]
        return seen["master-link-status"] == "ok" and copied >= written

    def has_failed_over(self):
        return self.sentinel.client.sentinel_master(SERVICE)["port"] == self.ports[1]
