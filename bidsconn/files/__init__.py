"""Reads the tables, arrays and documents that users bring, as they were saved."""
