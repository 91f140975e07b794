"""What a server on loopback needs: a port, and a certificate."""

import socket
import subprocess
from contextlib import ExitStack


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def free_ports(names):
    """A different one for each name."""
    with ExitStack() as held:
        sockets = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        return {name: free.getsockname()[1] for name, free in sockets.items()}


SIGNED = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]


def issue(folder, name, *options):
    """Writes `NAME.pem` and `NAME.key`: a CA of its own, unless it is `SIGNED`."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *key, "-out", f"{name}.pem", "-subj", f"/CN={name}", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def certify(folder):
    """Writes `server.pem` and `server.key` for 127.0.0.1, and gives the file of the private CA that signed them."""
    issue(folder, "ca")
    issue(folder, "server", *SIGNED, "-addext", "subjectAltName=IP:127.0.0.1")
    return folder / "ca.pem"
