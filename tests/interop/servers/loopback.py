"""What a server on loopback needs: a port, and a certificate."""

import socket
import subprocess


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def certify(folder):
    """Writes `server.pem` and `server.key` for 127.0.0.1, and gives the file of the private CA that signed them."""
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key"]
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for name, options in {"ca": [], "server": signed + extensions}.items():
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", *key, "-out", f"{name}.pem", "-subj", f"/CN={name}", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"
