"""An MCP server on the official SDK, over HTTP on a given socket: open, or behind a header or OAuth."""

import secrets
import threading
from contextlib import contextmanager
from socket import create_server

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context
from mcp.shared.auth import OAuthToken
from starlette.responses import Response

TOKEN = "token-0123456789abcdef"


class Approving:
    """An authorization server whose user always agrees."""

    def __init__(self):
        self.clients = {}
        self.codes = {}
        self.access = {TOKEN}
        self.refresh = set()
        """The tokens that are valid. One for refreshing works only once."""

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        shared = params.model_dump(include={"code_challenge", "redirect_uri", "redirect_uri_provided_explicitly"})
        self.codes[code] = AuthorizationCode(code=code, scopes=[], expires_at=4e9, client_id=client.client_id, **shared)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue()

    async def load_refresh_token(self, client, token):
        return RefreshToken(token=token, client_id=client.client_id, scopes=[]) if token in self.refresh else None

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refresh.remove(refresh_token.token)
        return self._issue()

    def _issue(self):
        self.access.add(access := secrets.token_hex())
        self.refresh.add(refresh := secrets.token_hex())
        return OAuthToken(access_token=access, refresh_token=refresh, token_type="Bearer", expires_in=3600)

    async def load_access_token(self, token):
        return AccessToken(token=token, client_id="any", scopes=[]) if token in self.access else None


def build(**options):
    server = MCPServer("current", log_level="CRITICAL", **options)

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def version(context: Context) -> str:
        return context.protocol_version

    @server.tool()
    async def grow(context: Context) -> str:
        server.add_tool(lambda: "new", name="grown")
        await context.notify_tools_changed()
        return "grew"

    @server.resource("note://{name}", description="A note by its name.")
    def note(name: str) -> str:
        return f"the note {name}"

    @server.prompt(description="Ask for a greeting.")
    def greet(who: str) -> str:
        return f"Greet {who}."

    return server


class Sessions:
    """Round a server's app. It refuses the current protocol, which has no sessions, and fails calls on request."""

    def __init__(self):
        self.statuses = []
        """What the next calls are answered with."""
        self.forgotten = set()

    def __call__(self, server):
        app = server.streamable_http_app()

        async def guarded(scope, receive, send):
            headers = dict(scope.get("headers", ()))
            session = headers.get(b"mcp-session-id")
            status = None
            if scope.get("method") == "POST":
                messages = [await receive()]
                while messages[-1].get("more_body"):
                    messages.append(await receive())
                body = b"".join(message.get("body", b"") for message in messages)
                rest = receive

                async def receive():
                    return messages.pop(0) if messages else await rest()

                status = self.statuses.pop(0) if self.statuses and b"tools/call" in body else None
                status = 400 if b"server/discover" in body else status
            if status == 404:
                self.forgotten.add(session)
            status = 404 if session in self.forgotten else status
            await (Response(status_code=status) if status else app)(scope, receive, send)

        return guarded


@contextmanager
def serving(*, authority=None, app=MCPServer.streamable_http_app):
    """Yields the URL."""
    with create_server(("127.0.0.1", 0)) as listener:
        base = f"http://127.0.0.1:{listener.getsockname()[1]}"
        registration = ClientRegistrationOptions(enabled=True)
        auth = AuthSettings(
            issuer_url=base,
            resource_server_url=f"{base}/mcp",
            client_registration_options=registration,
            validate_token_resource=False,
        )
        server = build(auth=auth, auth_server_provider=authority) if authority else build()
        runner = uvicorn.Server(uvicorn.Config(app(server), log_level="critical"))
        thread = threading.Thread(target=runner.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"{base}/mcp"
        finally:
            runner.should_exit = runner.force_exit = True
            thread.join(10)
