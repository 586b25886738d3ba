"""What stands between a user and a provider: an HTTP proxy, a SOCKS proxy, or TLS from a private authority.

Each passes every connection on to one loopback port, whatever host was asked for, so tests can name hosts that
don't exist.
"""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import trustme


def _pass_on(client, port, first=b""):
    with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
        server.sendall(first)
        other = {client: server, server: client}
        while True:
            [source, *_], _, _ = select.select(list(other), [], [])
            if not (data := source.recv(1 << 16)):
                return
            other[source].sendall(data)


@contextmanager
def _serving(handle):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                handle(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def http_proxy(url, heads):
    """Serve a proxy for one request on each connection, and add the start of each request to `heads`."""

    def handle(client):
        data = client.recv(1 << 16)
        heads.append(data.partition(b"\r\n\r\n")[0].decode())
        method, target, rest = data.split(b" ", 2)
        if method == b"CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            _pass_on(client, urlsplit(url).port)
        else:
            _pass_on(client, urlsplit(url).port, b" ".join([method, b"/" + target.split(b"/", 3)[3], rest]))

    return _serving(handle)


def socks_proxy(url, requests):
    """Serve SOCKS 5 with no password, and add each request for a connection to `requests`."""

    def handle(client):
        client.recv(300)
        client.sendall(b"\x05\x00")
        requests.append(client.recv(300))
        client.sendall(b"\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x00")
        _pass_on(client, urlsplit(url).port)

    return _serving(handle)


def private_tls(url, authority_file):
    """Serve TLS for 127.0.0.1 and provider.invalid, and write the authority's certificate to a file."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(authority_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "provider.invalid").configure_cert(context)

    def handle(client):
        with context.wrap_socket(client, server_side=True) as secured:
            _pass_on(secured, urlsplit(url).port)

    return _serving(handle)
