"""Refuses every connection and name look-up beyond loopback. On PYTHONPATH, it guards child processes too."""

import sys

REFUSED = []


def check(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "localhost", "::1", None):
        REFUSED.append(host)
        raise ConnectionRefusedError(f"Tests may not connect to {host}")


sys.addaudithook(check)
