"""Files as text, for a page or a reply that must need no other file."""

import base64


def data_url(kind: str, data: bytes) -> str:
    """A file's contents as an address. `kind` is its media type."""
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
