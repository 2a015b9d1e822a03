"""From streamlines and label images to connectivity matrices."""
