"""Files in both directions. Their addresses come from clients, so none is taken on trust."""

import hmac
import json
import mimetypes
from base64 import urlsafe_b64encode

from aiohttp import ClientSession
from cryptography.fernet import Fernet, InvalidToken
from yarl import URL

from channels import transport
from channels.attachments import attachment
from channels.errors import Undeliverable, Unreadable
from channels.messages import Attachment, File
from channels.payloads import Json, Malformed, reading_event
from channels.teams.api import Api
from channels.teams.settings import Settings

UPLOADED = "application/vnd.microsoft.teams.file.download.info"
OFFER_SECONDS = 7 * 24 * 3600


class Files:
    def __init__(self, http: ClientSession, api: Api, settings: Settings) -> None:
        self._http, self._api, self._settings = http, api, settings
        # A download address holds a secret and is stored. An offer passes through a client.
        key = hmac.digest(settings.client_secret.get_secret_value().encode(), b"files", "sha256")
        self._seal = Fernet(urlsafe_b64encode(key))

    def attachment(self, item: Json, service: str) -> Attachment:
        """It has no `ref` unless it is in SharePoint, or with the service that was vouched for."""
        mime, name, url = item["contentType"], item.get("name") or "", item.get("contentUrl") or ""
        if mime == UPLOADED:
            url = item["content"].get("downloadUrl") or ""
            mime = mimetypes.guess_type(f"file.{item['content'].get('fileType')}")[0] or ""
            is_trusted, needs_token = _in_sharepoint(url), False
        else:
            is_trusted = needs_token = _is_attachment_of(service, url)
        ref = self._seal.encrypt(json.dumps([url, needs_token]).encode()) if is_trusted else b""
        return attachment(mime if "/" in mime else "", ref.decode(), name)

    async def download(self, file: Attachment, max_bytes: int) -> bytes:
        try:
            url, needs_token = json.loads(self._seal.decrypt(file.ref))
        except InvalidToken:
            raise Unreadable("Teams did not hand it over") from None
        bearer = f"Bearer {await self._api.token.get()}" if needs_token else None
        url = self._settings.locate(url)
        return (await transport.download(self._http, url, max_bytes, authorization=bearer)).body

    async def offer(self, file: File, person: str) -> Json | None:
        """A card that asks to put the file in the person's OneDrive, which takes no empty one."""
        if not (size := len(await transport.read_file(file))):
            return None
        sealed = self._seal.encrypt(f"{person} {file.model_dump_json()}".encode()).decode()
        return {
            "contentType": "application/vnd.microsoft.teams.card.file.consent",
            "name": file.name,
            "content": {
                "description": file.name,
                "sizeInBytes": size,
                "acceptContext": {"offer": sealed},
                "declineContext": {},
            },
        }

    async def upload(self, consent: Json, person: str) -> Json:
        """Hand over the file that the person has accepted, and return a card that opens it."""
        with reading_event():
            place = consent["uploadInfo"]
            file, url = self._offered(consent["context"]["offer"], person), place["uploadUrl"]
            if not _in_sharepoint(url):
                raise Malformed("The upload address is not SharePoint's.")
            card = {
                "contentType": "application/vnd.microsoft.teams.card.file.info",
                "contentUrl": place["contentUrl"],
                "name": place["name"],
                "content": {"uniqueId": place["uniqueId"], "fileType": place.get("fileType")},
            }
        content = await transport.read_file(file)
        headers = {"Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"}
        answer = await self._api.call(
            "PUT", url, data=content, headers=headers, timeout=transport.TRANSFER_SECONDS
        )
        if answer.status not in (200, 201):
            raise Undeliverable(f"OneDrive answered an upload with HTTP {answer.status}")
        return card

    def _offered(self, sealed: str, person: str) -> File:
        try:
            owner, _, file = self._seal.decrypt(sealed, OFFER_SECONDS).decode().partition(" ")
        except InvalidToken:
            raise Malformed("The offer has lapsed, or was never made.") from None
        if owner != person:
            raise Malformed("The offer was made to someone else.")
        return File.model_validate_json(file)


def _in_sharepoint(url: str) -> bool:
    found = URL(url)
    return found.scheme == "https" and (found.host or "").endswith(".sharepoint.com")


def _is_attachment_of(service: str, url: str) -> bool:
    """Elsewhere on that host, our token would open a chat's list of members."""
    found, home = URL(url), URL(service)
    is_there = (found.scheme, found.authority) == (home.scheme, home.authority)
    return is_there and found.raw_path.split("/")[-5:-3] == ["v3", "attachments"]
