"""Routing on forecast speeds, replanned as readings arrive."""

from leopt.routing.drive_trips import drive
from leopt.routing.drives import Drives
from leopt.routing.network import Network
from leopt.routing.readings import Readings
from leopt.routing.route import route
from leopt.routing.trip import Trip

__all__ = ["Drives", "Network", "Readings", "Trip", "drive", "route"]
