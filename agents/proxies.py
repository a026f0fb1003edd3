"""Keeps requests to this program's own servers away from a proxy."""

import os
import urllib.request


def bypass_proxy(*hosts: str) -> None:
    """Have this process, and those that it starts, reach these hosts directly if the environment names a proxy."""
    proxies = urllib.request.getproxies_environment()
    if proxies and proxies.get("no") != "*":
        os.environ["no_proxy"] = ",".join(filter(None, (proxies.get("no"), *hosts)))
