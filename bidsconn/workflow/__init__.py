"""The two levels: finding inputs, deciding what is out of date, and dispatching plugins."""
