"""Who a visitor is. A page proves it with a JWT, which the host or the website has signed."""

import secrets
from urllib.parse import quote

import jwt

from channels.messages import Sender
from channels.site.settings import ANONYMOUS, VOUCHED, Settings
from channels.webhooks import Forged

ANONYMOUS_SCHEME, VOUCHED_SCHEME = "Anonymous", "Bearer"
"""In the Authorization header, for the two kinds of token."""

_ALGORITHM = "HS256"
_LONGEST_ID = 100
_CLOCKS_DIFFER_SECONDS = 60


def new_visitor(key: str) -> str:
    """The token of a new anonymous visitor. Nothing is stored until they write."""
    return jwt.encode({"sub": secrets.token_hex(10)}, key, _ALGORITHM)


def visitor(authorization: str, key: str, settings: Settings) -> Sender:
    """Whom the header stands for, or raise `Forged`. `key` is the one that `new_visitor` had."""
    scheme, _, token = authorization.partition(" ")
    if not token.isascii():
        raise Forged("The visitor's token is not a JWT.")
    try:
        if scheme == ANONYMOUS_SCHEME:
            return Sender(id=ANONYMOUS + jwt.decode(token, key, [_ALGORITHM])["sub"])
        if scheme != VOUCHED_SCHEME:
            raise Forged("The request names no visitor.")
        return _vouched(token, settings)
    except jwt.InvalidTokenError as error:
        raise Forged(f"The visitor's token is refused: {error}.") from None


def _vouched(token: str, settings: Settings) -> Sender:
    if settings.secret is None:
        raise Forged("The site vouches for a visitor, but the channel has no `secret`.")
    claims = jwt.decode(
        token,
        settings.secret.get_secret_value(),
        [_ALGORITHM],
        # Many a website's ids are numbers, which PyJWT would refuse.
        options={"require": ["sub", "exp"], "verify_sub": False},
        leeway=_CLOCKS_DIFFER_SECONDS,
    )
    subject, name = claims["sub"], claims.get("name")
    own = quote(str(subject), safe="@+", errors="surrogatepass")
    if type(subject) not in (str, int) or not 0 < len(own) <= _LONGEST_ID:
        raise Forged(f"The token's `sub` must be an id of 1 to {_LONGEST_ID} characters.")
    name = name.encode(errors="replace").decode() if isinstance(name, str) else ""
    return Sender(id=VOUCHED + own, name=name)
