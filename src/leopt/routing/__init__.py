"""Routing on forecast speeds, replanned as readings arrive."""

from leopt.routing.drives import Drives
from leopt.routing.network import Network
from leopt.routing.readings import Readings
from leopt.routing.route import drive, route
from leopt.routing.trip import Trip

__all__ = ["Drives", "Network", "Readings", "Trip", "drive", "route"]
