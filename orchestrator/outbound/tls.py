"""TLS for libraries that are given a checked IP address in place of the host's name."""

import socket
import ssl


class _HostContext(ssl.SSLContext):
    host: str

    def wrap_socket(self, sock: socket.socket, *_args: object, **_kwargs: object) -> ssl.SSLSocket:
        return super().wrap_socket(sock, server_hostname=self.host)


def context_for(host: str) -> ssl.SSLContext:
    """Returns a client's context that requires a certificate for `host`, whichever address is connected to."""
    context = _HostContext(ssl.PROTOCOL_TLS_CLIENT)
    context.host = host
    context.verify_flags = ssl.create_default_context().verify_flags
    context.load_default_certs()
    return context
