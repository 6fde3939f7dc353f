"""A script that closes cosim's TraCI connection to a joined SUMO, even if cosim is killed.

A dropped socket ends the simulation for every client. This process holds a duplicate of the socket, waits for the end
of its standard input, which comes when cosim disconnects or exits, and then sends TraCI's close command.
"""

import socket
import sys
from contextlib import suppress

CLOSE_COMMAND = b"\x00\x00\x00\x06\x02\x7f"

if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as connection, suppress(OSError):
        sys.stdin.buffer.read()
        connection.sendall(CLOSE_COMMAND)
        while connection.recv(1 << 16):  # any reply that cosim left unread, then the reply to the close command
            pass
