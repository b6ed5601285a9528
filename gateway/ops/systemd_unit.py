"""The systemd unit."""

import math
from collections.abc import Sequence
from pathlib import Path

from gateway.problem import OperatorError

_UNIT = """\
[Unit]
Description=Pulsegate
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={command}
ExecReload=/bin/kill -HUP $MAINPID
EnvironmentFile=-{environment}
Restart=always
RestartSec=5
WatchdogSec=60
# A private Redis loads all of its data before we are ready.
TimeoutStartSec=600
TimeoutStopSec={stop_seconds}
# Only the daemon is signalled: it needs its Redis while it drains.
KillMode=mixed
# A command that uses up the memory must not take the daemon with it.
OOMPolicy=continue
UMask=0077

# The sandbox needs namespaces, mounts, netlink for its loopback, and a /proc with nothing laid
# over it. So ProtectKernelTunables, ProtectKernelLogs, ProtectHostname and ProcSubset stay off.
# So does RestrictSUIDSGID, which takes openat2 from bubblewrap.
NoNewPrivileges=yes
LockPersonality=yes
RestrictRealtime=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=user mnt pid net ipc uts cgroup
SystemCallArchitectures=native
SystemCallFilter=@system-service @mount sethostname
SystemCallErrorNumber=EPERM
{confinement}
[Install]
WantedBy={target}
"""
# A user's own systemd lacks the privileges for these.
_SYSTEM_ONLY = """
User={user}
Environment={home}
ReadWritePaths={data_dir}
CacheDirectory=pulsegate
Environment=XDG_CACHE_HOME=%C/pulsegate
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=read-only
ProtectProc=invisible
ProtectClock=yes
ProtectControlGroups=yes
ProtectKernelModules=yes
PrivateTmp=yes
PrivateDevices=yes
"""
_CLOSING_SECONDS = 35


def unit(
    program: Sequence[str], config: Path, *, drain: float, data_dir: Path, user: str | None
) -> str:
    """With no `user`, a unit for the user's own systemd."""
    words = [*program, "serve", "--supervised", "--config", str(config)]
    home, folder = _word(f"PULSEGATE_HOME={data_dir}"), _word(str(data_dir))
    system = _SYSTEM_ONLY.format(user=user, home=home, data_dir=folder)
    return _UNIT.format(
        command=" ".join(_word(word).replace("$", "$$") for word in words),
        environment=str(config.with_name("pulsegate.env")).replace("%", "%%"),
        stop_seconds=math.ceil(drain) + _CLOSING_SECONDS,
        confinement=system if user else f"Environment={home}\n",
        target="multi-user.target" if user else "default.target",
    )


def _word(text: str) -> str:
    if not text.isprintable() or any(char in text for char in "\\\"'"):
        raise OperatorError(f"systemd cannot take {text!r}. Use a path with no quote or backslash.")
    return (f'"{text}"' if " " in text else text).replace("%", "%%")
