"""A provider on loopback for the real SDKs: it enforces the APIs' rules, binds thinking and bills a cache."""

from loopback.replies import Failure, Reply, call, calls, say
from loopback.server import Provider

__all__ = ["Failure", "Provider", "Reply", "call", "calls", "say"]
