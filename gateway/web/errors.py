"""Refusals for programs, in the shape that OpenAI's clients read."""

from aiohttp import web

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(
        self, status: int, code: str, text: str, *, param: str | None = None, retry_after: int = 0
    ) -> None:
        """Without `retry_after`, clients are asked not to send the request again by themselves."""
        super().__init__(text)
        self.status, self._retry_after = status, retry_after
        kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        self.body = {"error": {"message": text, "type": kind, "param": param, "code": code}}

    def response(self) -> web.Response:
        wait = self._retry_after
        headers = {"Retry-After": str(wait)} if wait else {"X-Should-Retry": "false"}
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return web.json_response(self.body, status=self.status, headers=headers)
