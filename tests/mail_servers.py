"""Real Postfix, Dovecot and OpenDKIM on loopback, behind the interface of the stand-in.

People's mail is signed, and enters by SMTP. What the bot sends leaves Postfix for the stand-in's
SMTP server, which plays the people's provider.
"""

import asyncio
import base64
import os
import re
import shutil
import signal
import smtplib
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import dkim
import trustme
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from tests.fakes.email import BOT, SERVER, SIGNED, FakeEmail
from tests.site import free_port
from tests.waiting import until

DOMAINS = ("sender.test", "other.test")
"""Those that have a DKIM key."""
PROGRAMS = "/usr/sbin"

_OPENDKIM = """
Mode v
Background no
Socket inet:{milter}@127.0.0.1
AuthservID {server}
AlwaysAddARHeader yes
TestPublicKeys {folder}/keys
"""
_DOVECOT = """
base_dir = {folder}/dovecot
state_dir = {folder}/dovecot
log_path = {folder}/dovecot.log
listen = 127.0.0.1
protocols = imap lmtp
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_mechanisms = plain login xoauth2
auth_failure_delay = 0
mail_location = maildir:{folder}/boxes/%n
passdb {{
  driver = passwd-file
  args = {folder}/passwords
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={folder}/boxes/%n
}}
service imap-login {{
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp}
  }}
}}
service auth {{
  inet_listener {{
    port = {auth}
  }}
}}
"""
_POSTFIX = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
meta_directory = /etc/postfix
maillog_file = {folder}/postfix.log
maillog_file_prefixes = {folder}
enable_long_queue_ids = yes
myhostname = {server}
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mydestination =
alias_maps =
in_flow_delay = 0
local_header_rewrite_clients =
message_size_limit = 26214400
virtual_mailbox_domains = bot.test
virtual_transport = lmtp:inet:[127.0.0.1]:{lmtp}
default_transport = smtp:[127.0.0.1]:{people}
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
smtpd_peername_lookup = no
smtpd_relay_restrictions = permit_sasl_authenticated reject_unauth_destination
smtpd_recipient_restrictions = check_recipient_access inline:{{gone@sender.test=REJECT}}
smtpd_tls_chain_files = {folder}/server.pem
smtpd_tls_security_level = may
smtpd_tls_auth_only = yes
smtpd_sasl_auth_enable = yes
smtpd_sasl_type = dovecot
smtpd_sasl_path = inet:127.0.0.1:{auth}
"""
_SERVICES = """
127.0.0.1:{mx} inet n - n - - smtpd -o smtpd_milters=inet:127.0.0.1:{milter}
127.0.0.1:{smtp} inet n - n - - smtpd
127.0.0.1:{smtps} inet n - n - - smtpd -o smtpd_tls_wrappermode=yes
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
tlsmgr unix - - n 1000? 1 tlsmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
smtp unix - - n - - smtp
lmtp unix - - n - - lmtp
error unix - - n - - error
retry unix - - n - - error
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


def why_no_mail_servers():
    if missing := [n for n in ("postfix", "dovecot", "opendkim") if not Path(PROGRAMS, n).exists()]:
        return f"{', '.join(missing)} must be installed, as `make test-servers` does"
    return "Postfix starts only as root" if os.geteuid() else ""


@cache
def _key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class RealEmail(FakeEmail):
    def __init__(self, **options):
        super().__init__(**options)
        self.password = "real-pass-wörd" if not self.oauth else "real-access-token"
        self.smtp.needs_login, self._processes = False, []
        names = ("milter", "imap", "imaps", "lmtp", "auth", "mx", "smtp", "smtps")
        self.ports = {name: free_port() for name in names}

    async def __aenter__(self):
        await super().__aenter__()
        with ExitStack() as stack:
            # Not pytest's, which the servers' own users could not enter.
            self.folder = Path(tempfile.mkdtemp(prefix="mail-"))
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self._configure()
            await asyncio.to_thread(self._start, stack)
            await until(lambda: all(map(_listens, self.ports.values())), 60)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *error):
        self.signal(signal.SIGCONT)
        await asyncio.to_thread(self._running.close)
        await super().__aexit__(*error)

    @property
    def settings(self):
        return super().settings | {
            "imap": f"127.0.0.1:{self.ports['imaps']}",
            "smtp": f"127.0.0.1:{self.ports['smtp']}",
            "ca_file": str(self.folder / "ca.pem"),
        }

    def new_access_token(self):
        """Dovecot looks a bearer token up as it would a password."""
        return self.password

    def signed(self, raw, domain="sender.test", covering=SIGNED, **options):
        key = _key().private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        names = [name.encode() for name in covering]
        return dkim.sign(raw, b"s1", domain.encode(), key, include_headers=names, **options) + raw

    async def receive(self, raw, envelope="someone@sender.test"):
        """Return once it is in the bot's mailbox."""
        log = self.folder / "postfix.log"
        with log.open() as news:
            news.seek(0, os.SEEK_END)
            said = await asyncio.to_thread(self._hand_in, raw, envelope)
            stored, lines = re.compile(rf"{said.split()[-1]}: to=.* status=sent"), []
            await until(lambda: lines.append(news.read()) or stored.search("".join(lines)), 60)

    def signal(self, number):
        """To the three servers and their children."""
        for process in self._processes:
            os.killpg(process.pid, number)

    def _hand_in(self, raw, envelope):
        with smtplib.SMTP("127.0.0.1", self.ports["mx"], "sender.test", timeout=60) as client:
            client.ehlo()
            client.mail(envelope)
            client.rcpt(BOT)
            return client.data(raw)[1].decode()

    async def renumber(self):
        """As when a mailbox is restored from a backup that has only the mails."""
        box = self.folder / "boxes" / "bot"
        min(box.glob("*/*,S=*"), key=lambda path: path.stat().st_mtime_ns).unlink()
        for path in [box / "dovecot-uidlist", *box.glob("dovecot*index*")]:
            path.unlink()

    def _configure(self):
        folder = self.folder
        folder.chmod(0o755)
        for name, owner in {
            "etc": "root",
            "queue": "root",
            "data": "postfix",
            "boxes": "nobody",
        }.items():
            (folder / name).mkdir()
            shutil.chown(folder / name, owner)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        issued = authority.issue_cert("127.0.0.1")
        issued.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        public = _key().public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        record = f"v=DKIM1; k=rsa; p={base64.b64encode(public).decode()}"
        facts = self.ports | {"folder": folder, "server": SERVER, "people": self.smtp.port}
        for name, text in {
            "keys": "".join(f"s1._domainkey.{domain} {record}\n" for domain in DOMAINS),
            "passwords": f"{BOT}:{{{{PLAIN}}}}{self.password}\n",
            "opendkim.conf": _OPENDKIM,
            "dovecot.conf": _DOVECOT,
            "etc/main.cf": _POSTFIX,
            "etc/master.cf": _SERVICES,
            "postfix.log": "",
        }.items():
            (folder / name).write_text(text.format(**facts), "utf-8")

    def _start(self, stack):
        folder = self.folder
        _run("postfix", "-c", folder / "etc", "check")
        master = Path(_run("postconf", "-c", folder / "etc", "-h", "daemon_directory"), "master")
        for command in (
            [f"{PROGRAMS}/opendkim", "-f", "-x", folder / "opendkim.conf"],
            [f"{PROGRAMS}/dovecot", "-F", "-c", folder / "dovecot.conf"],
            [master, "-d", "-c", folder / "etc"],
        ):
            process = stack.enter_context(subprocess.Popen(command, start_new_session=True))
            self._processes.append(process)
            # OpenDKIM takes five seconds over a SIGTERM, and has no children.
            stack.callback(process.kill if "opendkim" in str(command[0]) else process.terminate)


def _run(program, *arguments):
    return subprocess.check_output([f"{PROGRAMS}/{program}", *arguments], text=True).strip()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
