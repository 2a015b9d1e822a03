"""Checks that any plugin can be put through: conformance, and calibration on null cohorts.

``bidsconn.testing.fixtures`` offers them to pytest.
"""

from bidsconn.testing.calibration import SCENARIOS, Scenario, rejection_rates
from bidsconn.testing.conformance import Outcome, check

__all__ = ["SCENARIOS", "Outcome", "Scenario", "check", "rejection_rates"]
