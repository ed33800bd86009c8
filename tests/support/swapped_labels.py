"""Sample rows with their labels swapped."""

from tests.support.sample_tables import ROWS

SWAPPED = [({"ham": "spam"}.get(label, "ham"), text) for label, text in ROWS]
