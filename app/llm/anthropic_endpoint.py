"""Anthropic's API, through its SDK."""

import anthropic
import httpx2

from app.llm.endpoint import Address, unreachable
from app.llm.transport import AiohttpClient

_DEFAULT_HEADERS = ("content-type", "user-agent", "anthropic-version")


class _Client(anthropic.AsyncAnthropic):
    @property
    def default_headers(self) -> dict[str, str | anthropic.Omit]:
        # The others describe this machine.
        return {
            name: value for name, value in super().default_headers.items() if name.lower() in _DEFAULT_HEADERS
        }


class AnthropicEndpoint:
    def __init__(self, address: Address) -> None:
        self.secrets = address.secrets
        self._url = address.url
        self._headers: dict[str, str | anthropic.Omit] = {
            "Authorization": anthropic.omit,
            "X-Api-Key": address.key or anthropic.omit,
            **address.headers,
        }
        self._client = _Client(
            api_key="unused",
            base_url=address.url,
            max_retries=0,
            timeout=None,
            http_client=AiohttpClient(address.url),
        )
        self._client._custom_headers = {}  # read from the environment, and meant for the vendor's own server

    async def post(self, body: bytes) -> httpx2.Response:
        try:
            return await self._client.post(
                str(self._url),
                cast_to=httpx2.Response,
                content=body,
                options={"headers": self._headers},
                stream=True,
            )
        except anthropic.APIStatusError as error:
            return error.response
        except anthropic.APIConnectionError as error:
            raise unreachable(self._url, error) from None

    async def close(self) -> None:
        await self._client.close()
